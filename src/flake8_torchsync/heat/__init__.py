"""How often each region of code runs."""

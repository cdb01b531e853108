"""Facts about torch and its neighbours. Nothing here reads a program."""

"""Sees each wait as it happens, and finds the lines to blame."""

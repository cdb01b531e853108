"""Plays profiled steps again with waits taken out. Nothing here needs torch."""

"""Merges, shows and compares what runs did. Nothing here needs torch."""

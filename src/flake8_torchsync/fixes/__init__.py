"""Rewrites of source text."""

"""Expressions other than calls."""

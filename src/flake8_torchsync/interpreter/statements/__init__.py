"""Statements, and the expressions that bind names."""

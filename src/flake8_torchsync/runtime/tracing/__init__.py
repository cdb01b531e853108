"""Runs a program, follows its processes, and times and profiles their steps."""

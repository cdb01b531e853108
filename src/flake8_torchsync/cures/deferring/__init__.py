"""Moves a read forward to what consumes the number, and makes that consumer rare.

`flow` follows the number, which stays a tensor, through arithmetic, variables, lists, meters and
returns. Each use must carry it further or seldom run, or else nothing is rewritten.
"""

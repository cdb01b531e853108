"""The loops and programs of `tools/trace_payoff.py`."""

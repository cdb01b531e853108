"""The state of a run, and what all kinds of syntax share."""

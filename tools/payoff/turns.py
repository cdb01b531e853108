"""Lets many programs start up at once, and then have the GPU one at a time."""

import os
import sys

READY = "ready for my turn"
VARIABLE = "PAYOFF_TURNS"


def take_turn():
    if os.environ.pop(VARIABLE, None):
        print(READY, flush=True)
        sys.stdin.readline()

"""The processes of a trial, which may have left its group or lost their parent."""

import contextlib
import os
import signal

# Each inherits it, with the trial's folder as its value.
VARIABLE = "TORCHSYNC_TRIAL"


def kill_others(folder: str) -> list[int]:
    """Returns those that were still there."""
    entry, found = os.fsencode(f"{VARIABLE}={folder}"), []
    for pid in set(map(int, filter(str.isdecimal, os.listdir("/proc")))) - {os.getpid()}:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if entry in file.read().split(b"\0"):
                os.kill(pid, signal.SIGKILL)
                found.append(pid)
    return found

"""Watch a running program for calls that make the host wait for the GPU.

Importing this package does not import torch; entering one of its blocks does.
"""

from flake8_torchsync.runtime.guard import SyncError, allow_syncs, forbid_syncs, record_syncs
from flake8_torchsync.runtime.records import Kind, Sync

__all__ = ["Kind", "Sync", "SyncError", "allow_syncs", "forbid_syncs", "record_syncs"]

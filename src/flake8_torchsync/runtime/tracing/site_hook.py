"""Copied to a run's folder as `sitecustomize`, which each new interpreter imports."""

import contextlib
import importlib
import os
import sys

if __name__ == "sitecustomize":
    _folder, _this = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [each for each in sys.path if each != _folder]
    try:
        importlib.import_module(__name__)  # the one that this hides
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, _this)
    # The interpreter may be another environment's, or the trace may be over.
    with contextlib.suppress(ImportError, OSError):
        importlib.import_module("JOINING_MODULE").join(_folder)

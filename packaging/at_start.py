"""The PyInstaller runtime hook, which runs in the frozen executable before main.py."""

import os
import sys

for stream in ("stdout", "stderr"):  # None in a Windows program without a console, and libraries write to them.
    if getattr(sys, stream) is None:
        setattr(sys, stream, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115

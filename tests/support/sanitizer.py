"""Runs Python with the emulated kernels under AddressSanitizer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.targets import need

ROOT = Path(__file__).parents[2]


def run_sanitized(*arguments):
    need("emulator", sys.platform == "linux" and shutil.which("g++"), "The kernel emulator needs g++ on Linux.")
    # The sanitizer looks for the C++ runtime when it loads, and Python does not link one.
    found = [subprocess.getoutput(f"g++ -print-file-name={name}") for name in ("libasan.so", "libstdc++.so")]
    need("emulator", os.path.isabs(found[0]), "g++ has no AddressSanitizer here.")
    environment = os.environ | {
        "LD_PRELOAD": " ".join(found),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
    }
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)

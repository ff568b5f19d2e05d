"""Where things are, and the commands that make them on first use."""

import functools
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / "target" / "bench"


@functools.cache
def tool(name: str, *arguments: str) -> Path:
    """The folder that a script in tools/ prints."""
    printed = subprocess.check_output([ROOT / "tools" / name, *arguments], text=True)
    return Path(printed.rstrip("\n"))


@functools.cache
def built(target: str) -> Path:
    """A target of the Makefile, brought up to date."""
    subprocess.run(["make", "--silent", "--no-print-directory", target], cwd=ROOT, check=True)
    return ROOT / target

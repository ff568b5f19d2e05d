"""Dask has no public way to replace its shuffle, so a release is supported only once it has been tested."""

from __future__ import annotations

import re
from importlib import import_module

_OLDEST = (2025, 4)
_NEWEST = {"dask": (2027, 1), "distributed": (2026, 11)}


def why_untested(package: str) -> str | None:
    version = import_module(package).__version__
    if _OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:2])) <= _NEWEST[package]:
        return None
    oldest, newest = (".".join(map(str, release)) for release in (_OLDEST, _NEWEST[package]))
    return f"cutdeck is tested with {package} {oldest} to {newest}, and this is {version}"

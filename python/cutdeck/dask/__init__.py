"""Dask's DataFrame shuffles, through cutdeck. Nothing here imports Dask until `enable` is called."""

from __future__ import annotations

import logging
import re

# Dask has no public way to replace its shuffle, so a release is supported only once it has been tested.
OLDEST, NEWEST = (2025, 4), (2026, 11)

_logger = logging.getLogger(__name__)


class Enabled:
    """What `enable` returns. Leaving `with` puts things back as they were before that call."""

    def __init__(self, was_enabled: bool) -> None:
        self._was_enabled = was_enabled

    def __enter__(self) -> Enabled:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._was_enabled:
            disable()


def enable() -> Enabled:
    """Makes this process's Dask computations shuffle through cutdeck from now on. Also a context manager.

    On a cluster, the scheduler and the workers need cutdeck installed, and nothing else. The logger `cutdeck.dask`
    says of each shuffle whether cutdeck took it, and if not, why.
    """
    import dask

    if not _is_tested():
        oldest, newest = (".".join(map(str, release)) for release in (OLDEST, NEWEST))
        message = "Every shuffle runs Dask's own code: cutdeck is tested with Dask %s to %s, and this is %s"
        _logger.warning(message, oldest, newest, dask.__version__)
        return Enabled(False)
    from . import _planning

    return Enabled(_planning.install())


def disable() -> None:
    """Gives later computations back to Dask's own shuffles."""
    if _is_tested():
        from . import _planning

        _planning.uninstall()


def _is_tested() -> bool:
    import dask

    return OLDEST <= tuple(map(int, re.findall(r"\d+", dask.__version__)[:2])) <= NEWEST

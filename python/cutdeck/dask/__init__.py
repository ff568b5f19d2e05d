"""Dask's DataFrame shuffles, through cutdeck. Nothing here imports Dask until `enable` is called."""

from __future__ import annotations

import logging

from ._releases import why_untested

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
    if reason := why_untested("dask"):
        _logger.warning("Every shuffle runs Dask's own code: %s", reason)
        return Enabled(False)
    from . import _planning

    return Enabled(_planning.install())


def disable() -> None:
    """Gives later computations back to Dask's own shuffles."""
    if not why_untested("dask"):
        from . import _planning

        _planning.uninstall()

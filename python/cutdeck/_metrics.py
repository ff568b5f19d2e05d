"""Spark's metrics system."""

from __future__ import annotations

from . import _arguments, _native
from ._arguments import Options
from .errors import InvalidArgumentError


class Metrics:
    """A metrics system, which reads Spark's settings and `metrics.properties`. `with` starts and stops it.

    Args:
        instance: The part of the configuration that applies, such as "driver" or "executor".
        options: Options of the library, by key.
    """

    def __init__(self, instance: str = "executor", options: Options | None = None) -> None:
        self._native = _native.Metrics(instance, _arguments.option_pairs(options, None, None))

    def start(self) -> list[str]:
        """Starts its sinks and servlets, and returns the warnings about its configuration."""
        return self._native.start()

    def report(self) -> None:
        """Has every sink report now."""
        self._native.report()

    def stop(self) -> None:
        """Makes a last report, and stops its sinks and servlets."""
        self._native.stop()

    @property
    def address(self) -> str | None:
        """The `host:port` of its servlets, while they listen."""
        return self._native.address()

    def source(self, name: str) -> _native.Source:
        """Adds a source, for the engine's own metrics."""
        source = self._native.source(name)
        if source is None:
            raise InvalidArgumentError(f"there is a source named {name!r} already")
        return source

    def snapshot(self) -> dict[str, int | float | bool | str | dict[str, float]]:
        """Every metric by its full name. Histograms, meters and timers are dictionaries of statistics."""
        return self._native.snapshot()

    def __enter__(self) -> Metrics:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

"""A pytest plugin that runs Dask's own tests with cutdeck on, and counts the shuffles that it took."""

import logging
from collections import Counter

import cutdeck
import distributed
import pytest

planned = Counter()


class Count(logging.Handler):
    def emit(self, record):
        reason = record.getMessage().split(" ", 1)[1]
        planned[f"runs Dask's own code: {reason.partition(' has the ')[2]}" if " has the " in reason else reason] += 1


def pytest_configure(config):
    logger = logging.getLogger("cutdeck.dask")
    logger.addHandler(Count()), logger.setLevel(logging.INFO)
    logger.propagate = False
    cutdeck.dask.enable()

    start_cluster = distributed.LocalCluster.__init__

    def on_loopback(self, *arguments, **settings):
        loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
        start_cluster(self, *arguments, **{**settings, **loopback})

    distributed.LocalCluster.__init__ = on_loopback


def pytest_terminal_summary(terminalreporter):
    for what, count in planned.most_common():
        terminalreporter.write_line(f"{count:6} {what}")


def pytest_sessionfinish(session):
    if not planned["goes through cutdeck"]:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED

"""The Arrow cases of the sweep, through `cutdeck.shuffle` on one thread, read by pyarrow."""

from collections.abc import Iterator
from functools import partial

from runner.batch_shuffler import BatchShuffler, package_command
from runner.measure import Contender
from suites import sweep, sweep_dictionaries


def contenders() -> Iterator[Contender]:
    for each in (*sweep.contenders(), *sweep_dictionaries.contenders()):
        if isinstance(each, BatchShuffler) and each.system == "cutdeck":
            yield BatchShuffler(each.case, "cutdeck-python", partial(package_command, 8192), each.shuffle)

"""Dictionaries, which Spark's rows cannot hold, against Arrow IPC of the same partitions."""

from collections.abc import Iterator
from functools import partial

from runner.batch_shuffler import BatchShuffler, arrow_command, python
from runner.measure import Contender
from runner.shuffle import Shuffle, Table

# Each case's table, and the rows in a batch.
CASES = {
    "arrow-repeated-values": ("categories", 8192),
    "arrow-repeated-16k-values": ("documents", 8192),
    "arrow-ordered-dictionary": ("ranks", 1024),
}


def contenders() -> Iterator[Contender]:
    for case, (table, batch) in CASES.items():
        shuffle = Shuffle(Table(table, dataset="dictionaries"), 16, partitioner="hash", batch=batch)
        yield BatchShuffler(case, "cutdeck", partial(arrow_command, "shuffle_in_c"), shuffle)
        yield BatchShuffler(case, "arrow-ipc", partial(python, "ipc_harness.py"), shuffle)

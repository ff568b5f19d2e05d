"""The counts and times of writers and readers."""

from collections.abc import Sequence
from typing import NamedTuple


class Figures(NamedTuple):
    """The figures of a task, or their sums over many. `cutdeck.h` defines each, as `CUTDECK_FIGURE_<NAME>`."""

    records_taken: int
    bytes_taken: int
    records_written: int
    bytes_written: int
    write_nanos: int
    commit_nanos: int
    spills: int
    memory_bytes_spilled: int
    disk_bytes_spilled: int
    spill_nanos: int
    records_read: int
    bytes_decoded: int
    local_blocks_read: int
    local_bytes_read: int
    read_nanos: int
    peak_memory: int
    remote_blocks_read: int
    remote_bytes_read: int
    remote_requests: int
    remote_request_nanos: int
    fetch_wait_nanos: int
    merged_blocks_read: int
    merged_bytes_read: int
    merged_fallbacks: int
    merged_corruptions: int
    merged_chunks_read: int
    merged_request_nanos: int


def figures(numbers: Sequence[int]) -> Figures:
    return Figures(*numbers[: len(Figures._fields)])

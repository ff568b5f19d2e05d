"""Replaces Dask's shuffles with cutdeck's while a query is lowered to its physical plan."""

from __future__ import annotations

import logging
import sys
from typing import Any

import dask
from dask.dataframe.dask_expr import _collection
from dask.dataframe.dask_expr._merge import HashJoinP2P
from dask.dataframe.dask_expr._shuffle import DiskShuffle, P2PShuffle, Shuffle, TaskShuffle

from ._frames import why_not_arrow
from ._local import local_layer
from ._releases import why_untested

_logger = logging.getLogger(__package__)
_lower_shuffle, _lower_hash_join = Shuffle._lower, HashJoinP2P._lower
_choose_ordered_method = _collection._get_shuffle_preferring_order


class CutdeckP2PShuffle(P2PShuffle):
    def _layer(self) -> dict[Any, Any]:
        from ._cluster import take_over

        return take_over(super()._layer())


class CutdeckHashJoinP2P(HashJoinP2P):
    def _lower(self) -> None:
        return None

    def _layer(self) -> dict[Any, Any]:
        from ._cluster import take_over

        return take_over(super()._layer())


class CutdeckDiskShuffle(DiskShuffle):
    def _layer(self) -> dict[Any, Any]:
        return local_layer(self, like_tasks=False)


class CutdeckTaskShuffle(TaskShuffle):
    def _layer(self) -> dict[Any, Any]:
        return local_layer(self, like_tasks=True)


class _AnyOrdered(str):
    """Marks the method "tasks" where Dask chose it only because "disk" loses row order. cutdeck may replace that."""

    def __repr__(self) -> str:
        # Dask names and caches an expression by its operands, so this must differ from a "tasks" that the user chose.
        return f"{super().__repr__()} or any that keeps order"


def install() -> bool:
    """Patches Dask's planner, and returns whether it was patched already."""
    was_installed = Shuffle._lower is _shuffle
    Shuffle._lower, HashJoinP2P._lower = _shuffle, _hash_join
    _collection._get_shuffle_preferring_order = _ordered_method
    return was_installed


def uninstall() -> None:
    Shuffle._lower, HashJoinP2P._lower = _lower_shuffle, _lower_hash_join
    _collection._get_shuffle_preferring_order = _choose_ordered_method


def _ordered_method(named: str | None) -> Any:
    method = _choose_ordered_method(named)
    chosen_by_user = "tasks" in (named, dask.config.get("dataframe.shuffle.method", None))
    return _AnyOrdered(method) if method == "tasks" and not chosen_by_user else method


def _shuffle(shuffle: Any) -> Any:
    theirs = _lower_shuffle(shuffle)
    ours: dict[type, Any] = {P2PShuffle: CutdeckP2PShuffle, DiskShuffle: CutdeckDiskShuffle}
    if isinstance(shuffle.method, _AnyOrdered):
        ours[TaskShuffle] = CutdeckTaskShuffle
    if type(theirs) not in ours:
        _logger.info("%s runs Dask's own code: its method was set to 'tasks' or 'simple'", shuffle._name)
        return theirs
    reason = why_not_arrow(shuffle.frame._meta)
    if shuffle.partitioning_index != "_partitions":
        reason = "Dask has not numbered its partitions"
    elif type(theirs) is P2PShuffle:
        reason = why_untested("distributed") or reason
    elif _has_client():
        reason = "it was planned for one machine, and a distributed client could run it on several"
    elif type(theirs) is DiskShuffle and dask.config.get("dataframe.shuffle.compression", None):
        reason = "dataframe.shuffle.compression is set"
    return ours[type(theirs)](*theirs.operands) if _takes(shuffle, reason) else theirs


def _hash_join(join: Any) -> Any:
    # Dask lowers an expression again and again until it stays the same, and one log line is enough.
    if vars(join).get("_declined"):
        return None
    reason = why_untested("distributed") or why_not_arrow(join.left._meta) or why_not_arrow(join.right._meta)
    vars(join)["_declined"] = bool(reason)
    return CutdeckHashJoinP2P(*join.operands) if _takes(join, reason) else None


def _takes(expression: Any, reason_not_to: str | None) -> bool:
    if reason_not_to:
        _logger.warning("%s runs Dask's own code: %s", expression._name, reason_not_to)
    else:
        _logger.info("%s goes through cutdeck", expression._name)
    return not reason_not_to


def _has_client() -> bool:
    """Whether any distributed client is open. Dask looks only for a default client when it chooses a method."""
    distributed = sys.modules.get("distributed")
    return distributed is not None and any(each.status != "closed" for each in list(distributed.Client._instances))

"""The shuffle engine that any data engine can plug in.

`shuffle` partitions and sorts Arrow streams, `dask.enable` takes over Dask's shuffles, and `spark.configure` turns
on the Spark plugin. `Manager` and the classes around it are for engines that schedule their own tasks.
"""

from . import dask, spark
from ._engine import Dependency, FileWriter, Manager, MapWriter, Reader
from ._figures import Figures
from ._metrics import Metrics
from ._native import VERSION as __version__
from ._native import BlockList, Handle, MapStatus, Source
from ._shuffle import Partition, Partitions, shuffle
from .errors import (
    CallbackFailedError,
    CancelledError,
    CorruptError,
    Error,
    FetchFailedError,
    InvalidArgumentError,
    InvalidOptionError,
    InvalidStateError,
    IoError,
    LimitExceededError,
    MissingMapOutputError,
    NotFoundError,
    OutOfMemoryError,
    PanicError,
    SumOverflowError,
    UnsupportedError,
)

__all__ = [
    "BlockList",
    "CallbackFailedError",
    "CancelledError",
    "CorruptError",
    "Dependency",
    "Error",
    "FetchFailedError",
    "Figures",
    "FileWriter",
    "Handle",
    "InvalidArgumentError",
    "InvalidOptionError",
    "InvalidStateError",
    "IoError",
    "LimitExceededError",
    "Manager",
    "MapStatus",
    "MapWriter",
    "Metrics",
    "MissingMapOutputError",
    "NotFoundError",
    "OutOfMemoryError",
    "PanicError",
    "Partition",
    "Partitions",
    "Reader",
    "Source",
    "SumOverflowError",
    "UnsupportedError",
    "__version__",
    "dask",
    "shuffle",
    "spark",
]

"""An exception for each kind of failure. Each also derives from the built-in exception of the same meaning, if any."""


class Error(Exception):
    """Any failure of cutdeck. The message names the cause."""


class InvalidArgumentError(Error, ValueError):
    """An argument is wrong."""


class InvalidOptionError(Error, ValueError):
    """An option's key or value is wrong."""


class InvalidStateError(Error, RuntimeError):
    """The call is out of order, or its object has been closed or has failed."""


class NotFoundError(Error, LookupError):
    """The shuffle is not registered here."""


class MissingMapOutputError(Error):
    """A map in the range has no output. Run the maps that `Manager.missing_maps` lists."""


class FetchFailedError(Error):
    """A block is missing, truncated or damaged. Report its map lost, and run that map again."""

    location: str
    shuffle_id: int
    map_index: int
    map_id: int
    partition: int


class CorruptError(Error):
    """Bytes do not match their checksum or format."""


class UnsupportedError(Error):
    """The data or request needs a newer build, or one with a feature that this build lacks."""


class IoError(Error, OSError):
    """A disk or network operation failed."""


class OutOfMemoryError(Error, MemoryError):
    """The memory budget, or the system, cannot give what the call needs."""


class LimitExceededError(Error):
    """The input is past a stated limit."""


class CancelledError(Error):
    """The task was cancelled."""


class CallbackFailedError(Error):
    """The stream that was being shuffled failed."""


class SumOverflowError(Error, OverflowError):
    """An integer sum overflowed."""


class PanicError(Error):
    """A bug in cutdeck was caught before it could end the process."""


def _of_kind(kind: str, message: str, block: tuple[str, int, int, int, int] | None) -> Error:
    """The exception for an error of the Rust crate. The extension module calls this."""
    error: Error = (SumOverflowError if kind == "Overflow" else globals().get(f"{kind}Error", Error))(message)
    if block and isinstance(error, FetchFailedError):
        error.location, error.shuffle_id, error.map_index, error.map_id, error.partition = block
    return error

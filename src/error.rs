//! The one error type. Its kind becomes a C status code, and its message names the cause.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// The result of a cutdeck call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The result of a step that can go wrong in two ways. The outer error fails the task for good. The
/// inner one refuses this call, which has changed nothing, and the task goes on.
pub(crate) type Refusable<T> = Result<Result<T>>;

/// What went wrong, in the terms that decide what a host does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument is wrong. The call changed nothing.
    InvalidArgument,
    /// An option's key or value is wrong.
    InvalidOption,
    /// The call is out of order, or the object has already failed.
    InvalidState,
    /// The shuffle is not registered here.
    NotFound,
    /// The tracker has no output for a map in the range.
    MissingMapOutput,
    /// A block is missing, cut or damaged. [`Error::failed_block`] names it.
    FetchFailed,
    /// Bytes do not match their checksum or format.
    Corrupt,
    /// The data or request needs a newer or fuller build.
    Unsupported,
    /// A disk or network operation failed.
    Io,
    /// The memory budget, or the system, cannot give what the call needs.
    OutOfMemory,
    /// The input is past a stated limit.
    LimitExceeded,
    /// The task was cancelled.
    Cancelled,
    /// A host's callback failed.
    CallbackFailed,
    /// An integer sum overflowed.
    Overflow,
    /// A bug in cutdeck was caught before it reached the host.
    Panic,
}

/// The block behind a fetch failure: what a host needs to report the output lost and rerun its map.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedBlock {
    /// The directory or URL that should have held the block.
    pub location: String,
    /// The shuffle's id.
    pub shuffle_id: u32,
    /// The map's place in its stage.
    pub map_index: u32,
    /// The attempt that wrote the block.
    pub map_id: u64,
    /// The first partition that could not be read.
    pub partition: u32,
}

/// A failure and its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    block: Option<FailedBlock>,
    /// Whether the system lacked descriptors or memory, which may pass.
    shortage: bool,
}

impl Error {
    /// An error of `kind`, whose `message` names the cause.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, message, block: None, shortage: false }))
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The block that could not be read, for [`ErrorKind::FetchFailed`].
    pub fn failed_block(&self) -> Option<&FailedBlock> {
        self.0.block.as_ref()
    }

    pub(crate) fn argument(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn option(key: &str, message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidOption, format_args!("option {key}: {message}"))
    }

    #[cfg(not(feature = "s3"))]
    pub(crate) fn needs_feature(feature: &str, what: impl Display) -> Self {
        let message = format_args!("{what} needs a build with the {feature} feature");
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn state(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidState, message)
    }

    pub(crate) fn corrupt(message: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn limit(message: impl Display) -> Self {
        Self::new(ErrorKind::LimitExceeded, message)
    }

    pub(crate) fn check_limit(what: &str, count: usize, limit: usize) -> Result<()> {
        if count > limit {
            return Err(Self::limit(format_args!("{count} {what} is past the limit of {limit}")));
        }
        Ok(())
    }

    /// For a call that needs the Arrow layout.
    pub(crate) fn not_arrow() -> Self {
        if cfg!(feature = "arrow") {
            return Self::argument("this shuffle does not have the Arrow layout");
        }
        Self::new(ErrorKind::Unsupported, "this build of cutdeck lacks the feature `arrow`")
    }

    pub(crate) fn map_id_taken(map_id: u64, owner: u64) -> Self {
        Self::argument(format_args!(
            "map id {map_id} already belongs to map {owner}: every attempt needs an id of its own"
        ))
    }

    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        Self::of_system(format_args!("cannot {action} {}: {cause}", path.display()), &cause)
    }

    /// A failure that the system reported as `cause`.
    pub(crate) fn of_system(message: impl Display, cause: &io::Error) -> Self {
        let (message, number) = (message.to_string(), cause.raw_os_error());
        let shortage = matches!(number, Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM));
        Self(Box::new(Details { kind: ErrorKind::Io, message, block: None, shortage }))
    }

    /// A failure for want of threads, descriptors or memory in this process.
    pub(crate) fn shortage(message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind: ErrorKind::Io, message, block: None, shortage: true }))
    }

    pub(crate) fn is_shortage(&self) -> bool {
        self.0.shortage
    }

    pub(crate) fn fetch_failed(block: FailedBlock, cause: impl Display) -> Self {
        let FailedBlock { location, shuffle_id, map_index, map_id, partition } = &block;
        let message = format!(
            "cannot read partition {partition} of map {map_index} (map id {map_id}) \
             of shuffle {shuffle_id} at {location}: {cause}"
        );
        Self(Box::new(Details {
            kind: ErrorKind::FetchFailed,
            message,
            block: Some(block),
            shortage: false,
        }))
    }

    /// Runs `work`, turning a panic into an error so that it never unwinds into the host.
    pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|payload| {
            let text = (payload.downcast_ref::<&str>().copied())
                .or_else(|| payload.downcast_ref::<String>().map(String::as_str))
                .unwrap_or("no message");
            Err(Self::new(ErrorKind::Panic, format_args!("cutdeck panicked: {text}")))
        })
    }
}

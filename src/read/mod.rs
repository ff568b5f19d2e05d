//! The reduce side: readers that find and fetch their blocks, and decoders that the host feeds.

#[cfg(feature = "arrow")]
pub(crate) mod arrow;
mod block;
mod decoder;
mod delivery;
mod reader;
#[cfg_attr(not(feature = "net"), path = "remote/absent.rs")]
mod remote;
mod scan;
mod sorter;

pub use decoder::Decoder;
pub use delivery::Next;
pub use reader::Reader;
pub use sorter::Sorter;

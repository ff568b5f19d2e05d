//! The reduce side: readers that find and fetch their blocks, and decoders that the host feeds.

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
pub(crate) use delivery::check_rows;
pub use reader::Reader;
pub use sorter::Sorter;

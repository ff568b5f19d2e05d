//! cutdeck: the shuffle engine that any data engine can plug in.

#![allow(dead_code)]

mod codec;
mod error;
mod records;

pub use codec::Codec;
pub use error::{Error, ErrorKind, FailedBlock, Result};
pub use records::{Batch, Column, Layout, Width};

//! Linux.

mod files;
mod memory;
mod process;
#[cfg(feature = "net")]
mod sockets;

#[cfg(feature = "net")]
pub(crate) use sockets::*;
pub(crate) use {files::*, memory::*, process::*};

//! Every call that only Linux has, each with a twin that needs only POSIX.
//!
//! `build.rs` sets `cfg(cutdeck_portable)` on other systems, and on Linux if `CUTDECK_PORTABLE` is set.
//! The functions are described in `linux/`, and `portable/` says where it differs.

#[cfg_attr(not(cutdeck_portable), path = "linux/mod.rs")]
#[cfg_attr(cutdeck_portable, path = "portable/mod.rs")]
mod system;

pub(crate) use system::*;

/// What the system may tell of this process. Sizes are in bytes.
#[derive(Clone, Copy)]
pub(crate) enum ProcessFigure {
    Resident,
    PeakResident,
    Virtual,
    Threads,
    OpenDescriptors,
}

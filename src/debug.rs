//! `Debug` for the public objects whose fields are buffers, locks or secrets. Each shows some of its getters.

use std::fmt::{Debug, Formatter, Result};

use crate::clean::StoredShuffle;
use crate::inspect::MapOutput;
use crate::manager::Manager;
use crate::metrics::sources::executor::ExecutorSource;
use crate::metrics::system::MetricsSystem;
use crate::metrics::{Counter, Histogram, Meter, Registry, Timer};
use crate::read::{Decoder, Reader, Sorter};
use crate::task::TaskControl;
use crate::write::{OutputWriter, Writer};

macro_rules! debug_by_getters {
    ($($type:ident: $($getter:ident)*;)*) => {$(
        impl Debug for $type {
            fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
                formatter
                    .debug_struct(stringify!($type))
                    $(.field(stringify!($getter), &self.$getter()))*
                    .finish_non_exhaustive()
            }
        }
    )*};
}

debug_by_getters! {
    Manager: memory_budget memory_reserved server_url;
    Writer: memory_reserved;
    OutputWriter: layout partitions memory_reserved;
    Reader: layout memory_reserved;
    Decoder: layout;
    Sorter: layout memory_reserved;
    MapOutput: path partitions;
    MetricsSystem: address;
    ExecutorSource: ;
    Registry: ;
    Counter: count;
    Histogram: distribution;
    Meter: rates;
    Timer: rates distribution;
}

impl Debug for StoredShuffle {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> Result {
        formatter.debug_tuple("StoredShuffle").field(&Vec::from_iter(self.paths())).finish()
    }
}

//! The memory budget, and the pages that writers and sorters fill.

mod budget;
#[cfg(test)]
pub(crate) mod counting;
mod large;
mod machine;
mod region;
mod released;
mod spares;

pub(crate) use budget::{Budget, MIN_BUFFER, Reservation, Room, Spillable};
pub(crate) use large::LargeRecords;
pub(crate) use machine::default_budget;
pub(crate) use region::prefetch_address;
pub(crate) use region::{Region, allocate, prefetch, prefetch_record, try_reserve};
pub(crate) use released::LARGEST_SPARE;
pub(crate) use spares::Spares;

//! The memory budget, and the pages that writers and sorters fill.

mod budget;
#[cfg(test)]
pub(crate) mod counting;
mod large;
mod recycler;
mod region;

pub(crate) use budget::{Budget, MIN_BUFFER, Reservation, Room, Spillable, default_budget};
pub(crate) use large::LargeRecords;
pub(crate) use recycler::{LARGEST_PAGE, Recycler};
pub(crate) use region::{
    Region, allocate, prefetch, prefetch_address, prefetch_record, try_reserve,
};

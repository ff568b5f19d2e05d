//! Sort entries: a partition, a key prefix and a record's offset in one number, so that most of a
//! sort compares integers and never visits a record.

use bytemuck::{Pod, Zeroable};

use super::radix::Radix;
use crate::error::Result;
use crate::records::{MAX_PARTITIONS, Order, Record, Rule};
use crate::task::Canceller;

pub(super) const OFFSET_BITS: u32 = 63 - MAX_PARTITIONS.ilog2();
pub(super) const MAX_OFFSET: usize = (1 << OFFSET_BITS) - 1;
/// Fewer tied entries are compared in full; more get their keys' next eight bytes as a new prefix.
const FEW_TIES: usize = 8;
/// How far into keys that goes on, which bounds the recursion.
const DEEPEST_PREFIX: usize = 256;

/// From the top: partition, prefix, offset. The offset makes the sort stable.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Entry(u128);

impl Entry {
    #[inline(always)]
    pub fn new(partition: u32, prefix: u64, offset: usize) -> Self {
        let rank = u128::from(partition) << 64 | u128::from(prefix);
        Self(rank << OFFSET_BITS | offset as u128)
    }

    #[inline(always)]
    pub fn partition(self) -> u32 {
        (self.rank() >> 64) as u32
    }

    #[inline(always)]
    pub fn offset(self) -> usize {
        self.0 as usize & MAX_OFFSET
    }

    #[inline(always)]
    fn rank(self) -> u128 {
        self.0 >> OFFSET_BITS
    }
}

/// Sorts by partition, then by `order`, then by arrival.
pub(super) fn sort<'a>(
    entries: &mut [Entry],
    order: &Order,
    record: &impl Fn(Entry) -> Record<'a>,
    canceller: &Canceller,
) -> Result<()> {
    let mut radix = Radix::new(canceller);
    if !order.has_false_ties() {
        return radix.sort(bytemuck::cast_slice_mut(entries));
    }
    let deepens = matches!(order.rule, Rule::Fields) && order.key.starts_with_bytes();
    sort_from(entries, order, record, &mut radix, deepens.then_some(8))
}

/// `next_prefix` is where in the key the prefix after today's starts, if there can be one.
fn sort_from<'a>(
    entries: &mut [Entry],
    order: &Order,
    record: &impl Fn(Entry) -> Record<'a>,
    radix: &mut Radix,
    next_prefix: Option<usize>,
) -> Result<()> {
    radix.sort(bytemuck::cast_slice_mut(entries))?;
    for tied in entries
        .chunk_by_mut(|left, right| left.rank() == right.rank())
        .filter(|tied| tied.len() > 1)
    {
        if let Some(skip) =
            next_prefix.filter(|skip| tied.len() > FEW_TIES && *skip < DEEPEST_PREFIX)
        {
            let mut any_longer = false;
            for entry in tied.iter_mut() {
                let (key, value) = record(*entry);
                let (prefix, longer) = order.key.deeper_prefix(order.key.subject(key, value), skip);
                *entry = Entry::new(entry.partition(), prefix, entry.offset());
                any_longer |= longer;
            }
            if any_longer {
                sort_from(tied, order, record, radix, Some(skip + 8))?;
                continue;
            }
        }
        order.sort_by(tied, |left, right| {
            radix.canceller.check()?;
            Ok(order
                .compare(record(*left), record(*right))?
                .then(left.offset().cmp(&right.offset())))
        })?;
    }
    Ok(())
}

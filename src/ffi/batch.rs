//! Batches of records, in both directions.

use super::args::{OutStruct, SizePrefixed, read_struct, slice, slice_mut};
use super::error::status_of_next;
use crate::error::{Error, Result};
use crate::model::{Batch, BatchBuffers, Column, ColumnBuffer, Layout, Width};
use crate::read::Next;

/// Some records, as columns. Key i is keys[key_offsets[i] .. key_offsets[i + 1]], and the first offset need
/// not be 0. With a fixed width the offsets are NULL, and key i starts at keys[i * width]. Values
/// are the same. Rows are values, with no keys.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct cutdeck_batch {
    pub struct_size: usize,
    /// The number of records.
    pub count: usize,
    pub keys: *const u8,
    /// The size of the buffer `keys`.
    pub keys_len: usize,
    /// count + 1 offsets.
    pub key_offsets: *const u32,
    pub values: *const u8,
    /// The size of the buffer `values`.
    pub values_len: usize,
    /// count + 1 offsets.
    pub value_offsets: *const u32,
    /// When writing with CUTDECK_PARTITIONER_GIVEN, each record's partition. Otherwise NULL.
    pub partitions: *const u32,
}

// SAFETY: plain numbers and raw pointers, with no padding.
unsafe impl SizePrefixed for cutdeck_batch {}

/// Buffers of the caller for a _fill function to copy records into. Offsets are needed only where the width varies.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_buffers {
    pub struct_size: usize,
    /// The most records to deliver: at least 1.
    pub max_records: usize,
    pub keys: *mut u8,
    pub keys_capacity: usize,
    /// Room for max_records + 1 offsets. The first becomes 0.
    pub key_offsets: *mut u32,
    pub values: *mut u8,
    pub values_capacity: usize,
    /// Room for max_records + 1 offsets. The first becomes 0.
    pub value_offsets: *mut u32,
}

// SAFETY: plain numbers and raw pointers, with no padding.
unsafe impl SizePrefixed for cutdeck_buffers {}

impl cutdeck_batch {
    /// # Safety
    /// The pointers keep the struct's documented promises during `'a`.
    #[inline(always)]
    unsafe fn column<'a>(
        &self,
        data: *const u8,
        len: usize,
        offsets: *const u32,
        width: Width,
        name: &str,
    ) -> Result<Column<'a>> {
        // SAFETY: the caller's promise.
        let data = unsafe { slice(data, len, name) }?;
        match width {
            Width::Fixed(0) if len > 0 => Err(Error::argument(format_args!(
                "{name} were given, but this shuffle's records have none"
            ))),
            Width::Fixed(width) if offsets.is_null() => {
                Ok(Column::Fixed { data, width: width as usize })
            }
            _ if self.count == 0 => Ok(Column::Variable { data, offsets: &[0] }),
            _ if offsets.is_null() => Err(Error::argument(format_args!(
                "{name} vary in width, but their offsets are NULL"
            ))),
            // SAFETY: the caller's promise.
            _ => unsafe { slice(offsets, self.count.saturating_add(1), "an array of offsets") }
                .map(|offsets| Column::Variable { data, offsets }),
        }
    }

    /// # Safety
    /// The pointers keep the struct's documented promises during `'a`.
    #[inline(always)]
    pub(super) unsafe fn records<'a>(
        &self,
        layout: Layout,
    ) -> Result<(Batch<'a>, Option<&'a [u32]>)> {
        // SAFETY: the caller's promise.
        unsafe {
            let keys =
                self.column(self.keys, self.keys_len, self.key_offsets, layout.key(), "keys")?;
            let values = self.column(
                self.values,
                self.values_len,
                self.value_offsets,
                layout.value(),
                "values",
            )?;
            let ids = (!self.partitions.is_null())
                .then(|| slice(self.partitions, self.count, "partitions"));
            Ok((Batch { count: self.count, keys, values }, ids.transpose()?))
        }
    }

    fn lend(batch: Batch<'_>) -> Self {
        let parts = |column| match column {
            Column::Fixed { width: 0, .. } => Default::default(),
            Column::Fixed { data, width } => (data.as_ptr(), batch.count * width, std::ptr::null()),
            Column::Variable { data, offsets } => {
                (data.as_ptr(), offsets[batch.count] as usize, offsets.as_ptr())
            }
        };
        let ((keys, keys_len, key_offsets), (values, values_len, value_offsets)) =
            (parts(batch.keys), parts(batch.values));
        Self {
            count: batch.count,
            keys,
            keys_len,
            key_offsets,
            values,
            values_len,
            value_offsets,
            ..Self::default()
        }
    }
}

/// Runs a `_next` call.
///
/// # Safety
/// `batch` keeps the header's rule for structs.
pub(super) unsafe fn next<'a>(
    batch: *mut cutdeck_batch,
    next: impl FnOnce() -> Result<Next<Batch<'a>>>,
) -> Result<i32> {
    // SAFETY: the caller's promise.
    let out = unsafe { OutStruct::new(batch, "batch") }?;
    Ok(deliver(out, next()?.map(cutdeck_batch::lend)))
}

/// Runs a `_fill` call.
///
/// # Safety
/// Both structs keep the header's rule for structs, and the buffers do not overlap.
pub(super) unsafe fn fill(
    layout: Layout,
    buffers: *const cutdeck_buffers,
    batch: *mut cutdeck_batch,
    fill: impl FnOnce(&mut BatchBuffers<'_>) -> Result<Next<usize>>,
) -> Result<i32> {
    // SAFETY: the caller's promise.
    let (out, given) =
        unsafe { (OutStruct::new(batch, "batch")?, read_struct(buffers, "buffers")?) };
    let column = |data, capacity, offsets, width, name| {
        let offset_count =
            if width == Width::Variable { given.max_records.saturating_add(1) } else { 0 };
        // SAFETY: the caller's promise.
        unsafe {
            Ok(ColumnBuffer {
                data: slice_mut(data, capacity, name)?,
                offsets: slice_mut(offsets, offset_count, "an array of offsets")?,
            })
        }
    };
    let mut buffers = BatchBuffers {
        max_records: given.max_records,
        keys: column(given.keys, given.keys_capacity, given.key_offsets, layout.key(), "keys")?,
        values: column(
            given.values,
            given.values_capacity,
            given.value_offsets,
            layout.value(),
            "values",
        )?,
    };
    let filled = fill(&mut buffers)?;
    Ok(deliver(out, filled.map(|count| cutdeck_batch::lend(buffers.view(layout, count)))))
}

fn deliver(out: OutStruct<'_, cutdeck_batch>, next: Next<cutdeck_batch>) -> i32 {
    match &next {
        Next::Records(batch) => out.set(batch),
        &Next::NeedRoom { key, value } => {
            out.set(&cutdeck_batch { keys_len: key, values_len: value, ..Default::default() });
        }
        _ => {}
    }
    status_of_next(&next)
}

//! Borrows a host's schemas and arrays. Their structure is checked here, and their content when it is used.

use std::ffi::c_char;
use std::mem::offset_of;

use arrow_schema::ffi::Flags;

use super::{ArrowArray, ArrowSchema};
use crate::error::{Error, Result};
use crate::ffi::args::{CUTDECK_NUL_TERMINATED, Out, required, slice, text};
use crate::ffi::error::{CUTDECK_NEED_MEMORY, CUTDECK_OK};
use crate::layout::arrow::{Array, Encoding, Extent, Kind, Node, SchemaNode, Shape};
use crate::memory::prefetch_address;
use crate::model::Dependency;
use crate::write::OutputWriter;

/// A limit on lengths and offsets, far above any real array's, which keeps sizes from overflowing.
const MOST_ITEMS: i64 = 1 << 56;

/// Lists `schema` and its descendants. Unless all metadata is `wanted`, they keep only their extension types.
///
/// # Safety
/// `schema` is NULL, or its pointers are NULL or keep the rules of the C data interface during `'a`.
unsafe fn flatten<'a>(schema: *const ArrowSchema, wanted: bool) -> Result<Vec<SchemaNode<'a>>> {
    // SAFETY: the caller's promise.
    crate::layout::arrow::flatten(schema, |schema| unsafe {
        let schema = &slice(schema, 1, "an Arrow schema")?[0];
        if schema.release.is_none() {
            return Err(Error::argument("an Arrow schema has been released"));
        }
        let name = if schema.name.is_null() { c"".as_ptr() } else { schema.name };
        let children =
            slice(schema.children, schema.n_children as usize, "an Arrow schema's children")?;
        let dictionary = Some(&schema.dictionary).filter(|values| !values.is_null());
        let node = SchemaNode {
            format: text(schema.format, CUTDECK_NUL_TERMINATED, "an Arrow schema's format")?.into(),
            name: text(name, CUTDECK_NUL_TERMINATED, "an Arrow schema's name")?.into(),
            flags: schema.flags,
            metadata: metadata(schema.metadata.cast(), wanted)?,
            children: children.len() as u32,
            dictionary: dictionary.is_some(),
        };
        Ok((node, children.iter().chain(dictionary).copied()))
    })
}

/// Whether `schema` and its descendants have exactly the formats, names and extension types of `nodes`.
/// Nearly every batch's schema does, and this checks it without allocating.
///
/// # Safety
/// As for [`flatten`].
unsafe fn is_spelled_as(
    schema: *const ArrowSchema,
    nodes: &mut std::slice::Iter<SchemaNode>,
) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let Some((schema, node)) = schema.as_ref().zip(nodes.next()) else { return false };
        let alike = schema.release.is_some()
            && is_c_string(schema.format, &node.format)
            && (is_c_string(schema.name, &node.name)
                || schema.name.is_null() && node.name.is_empty())
            && schema.n_children == i64::from(node.children)
            && schema.dictionary.is_null() != node.dictionary
            && (schema.flags ^ node.flags) & Flags::MAP_KEYS_SORTED.bits() == 0
            && (schema.metadata.is_null() && node.metadata.is_empty()
                || metadata(schema.metadata.cast(), false)
                    .is_ok_and(|pairs| node.has_extension_of(&pairs)));
        let dictionary = node.dictionary.then_some(&schema.dictionary);
        alike
            && (node.inner() == 0
                || slice(schema.children, node.children as usize, "").is_ok_and(|children| {
                    children.iter().chain(dictionary).all(|inner| is_spelled_as(*inner, nodes))
                }))
    }
}

/// # Safety
/// `string` is NULL, or ends with a NUL.
#[inline(always)]
unsafe fn is_c_string(string: *const c_char, wanted: &str) -> bool {
    // SAFETY: the caller's promise. No byte after a NUL is read.
    let byte = |at: usize| unsafe { *string.add(at) } as u8;
    !string.is_null()
        && wanted.bytes().enumerate().all(|(at, wanted)| wanted != 0 && byte(at) == wanted)
        && byte(wanted.len()) == 0
}

/// # Safety
/// `next` is NULL, or points to a schema's metadata.
unsafe fn metadata(mut next: *const u8, all: bool) -> Result<Vec<[Vec<u8>; 2]>> {
    if next.is_null() {
        return Ok(Vec::new());
    }
    let mut take = |len: usize| {
        let start = next;
        next = next.wrapping_add(len);
        // SAFETY: the caller's promise, by which each length is followed by that many bytes.
        unsafe { slice(start, len, "an Arrow schema's metadata") }
    };
    let count = |bytes| {
        size(bytes)
            .ok_or_else(|| Error::argument("an Arrow schema's metadata has a negative length"))
    };
    let pairs = count(take(4)?)?;
    let mut part = || {
        let len = count(take(4)?)?;
        take(len)
    };
    let mut kept = Vec::new();
    for _ in 0..pairs {
        let pair = [part()?, part()?];
        if all || pair[0].starts_with(b"ARROW:extension:") {
            kept.push(pair.map(<[u8]>::to_vec));
        }
    }
    Ok(kept)
}

/// Borrows an array of the field `node`, once its counts of buffers and children fit that type.
///
/// # Safety
/// `array` is NULL, or its pointers are NULL or keep the rules of the C data interface during `'a`.
unsafe fn borrow<'a>(node: &Node, array: *const ArrowArray) -> Result<Array<'a>> {
    let node = node.declared();
    let wrong = |problem: &str| match node.path.as_str() {
        "" => Error::argument(format_args!("the batch {problem}")),
        path => Error::argument(format_args!("field \"{path}\" of the batch {problem}")),
    };
    // SAFETY: the caller's promise.
    let array = unsafe { array.as_ref() }.ok_or_else(|| wrong("is NULL"))?;
    if array.release.is_none() {
        return Err(wrong("has been released"));
    }
    if ![array.length, array.offset].iter().all(|count| (0..MOST_ITEMS).contains(count)) {
        return Err(wrong("has an impossible length or offset"));
    }
    let (len, offset) = (array.length as usize, array.offset as usize);
    let items = if len == 0 { 0 } else { offset + len };
    let (sizes, count) = buffer_sizes(&node.kind, items);
    let sizes = &sizes[..count];
    let has_validity = !matches!(node.kind, Kind::Null | Kind::Union { .. } | Kind::Runs { .. });
    let (skipped, found) = (usize::from(has_validity), array.n_buffers.max(0) as usize);
    let fitting = match node.kind {
        // Some producers give nulls a bitmap, which says nothing.
        Kind::Null => found <= 1,
        Kind::Text { extent: Extent::Views, .. } => found >= 3,
        Kind::Text { extent: Extent::Offsets(_), .. } => found == 3,
        _ => found == skipped + sizes.len(),
    };
    if !fitting {
        return Err(wrong(&format!("has {found} buffers, which does not fit its type")));
    }
    // SAFETY: the caller's promise, by which each buffer has the size that the array implies.
    unsafe {
        let pointers =
            slice(array.buffers, found, "").map_err(|_| wrong("has no list of buffers"))?;
        let buffer =
            |at: usize, size| slice(pointers[at], size, "").map_err(|_| wrong("lacks a buffer"));
        // A count of -1 means that it is not known, and then there need be no bitmap.
        let with_nulls = has_validity
            && len > 0
            && (array.null_count > 0 || array.null_count < 0 && !pointers[0].is_null());
        let validity = with_nulls.then(|| buffer(0, items.div_ceil(8))).transpose()?;
        let (mut buffers, mut more_buffers) = ([&[][..]; 2], Vec::new());
        for (at, size) in sizes.iter().enumerate() {
            buffers[at] = buffer(skipped + at, *size)?;
        }
        match node.kind {
            Kind::Text { extent: Extent::Offsets(width), .. } => {
                let last = size(buffers[0].rchunks(width).next().unwrap_or_default());
                buffers[1] = buffer(2, last.ok_or_else(|| wrong("ends at a negative offset"))?)?;
            }
            Kind::Text { extent: Extent::Views, .. } => {
                for (at, bytes) in buffer(found - 1, 8 * (found - 3))?.chunks(8).enumerate() {
                    let len = size(bytes).ok_or_else(|| wrong("has a buffer of negative size"))?;
                    let data = buffer(2 + at, len)?;
                    if at == 0 { buffers[1] = data } else { more_buffers.push(data) }
                }
            }
            _ => {}
        }
        let inner = match node.kind {
            Kind::Dictionary { .. } => Some(std::slice::from_ref(&array.dictionary)),
            _ => slice(array.children, array.n_children as usize, "").ok(),
        };
        let ends = node.run_ends();
        let inner = inner.filter(|inner| inner.len() == ends.iter().len() + node.children.len());
        let inner = inner.ok_or_else(|| wrong("does not have its type's children"))?;
        prefetch_all(inner);
        let mut children = Vec::with_capacity(inner.len());
        for (node, child) in ends.iter().chain(&node.children).zip(inner) {
            children.push(borrow(node, *child)?);
        }
        let validity = validity.map(|bitmap| (bitmap, offset));
        let encoding = Encoding::of(&node.data_type);
        Ok(Array { encoding, len, offset, validity, buffers, more_buffers, children })
    }
}

/// Prefetches every array's list of buffers, and then the first bytes of those buffers. A small batch would
/// otherwise spend most of its time on one cache miss after another.
///
/// # Safety
/// As for [`borrow`], for each.
unsafe fn prefetch_all(arrays: &[*const ArrowArray]) {
    // SAFETY: the caller's promise.
    let all = arrays.iter().filter_map(|array| unsafe { array.as_ref() });
    let live = all.filter(|array| array.release.is_some());
    live.clone().for_each(|array| prefetch_address(array.buffers.cast()));
    for array in live {
        // SAFETY: the caller's promise.
        let buffers = unsafe { slice(array.buffers, array.n_buffers.clamp(0, 2) as usize, "") };
        buffers.into_iter().flatten().for_each(|buffer| prefetch_address(*buffer));
    }
}

fn prefetch_struct(array: *const ArrowArray) {
    prefetch_address(array.cast());
    prefetch_address(array.cast::<u8>().wrapping_add(offset_of!(ArrowArray, release)));
}

/// A little-endian number, unless it is negative.
fn size(bytes: &[u8]) -> Option<usize> {
    let positive = bytes.last().is_none_or(|top| *top < 0x80);
    positive.then(|| bytes.iter().rfold(0, |size, &byte| size << 8 | usize::from(byte)))
}

/// The sizes of the buffers after the bitmap that follow from the number of items, and how many such buffers
/// there are. The size of a buffer of text does not follow from it.
fn buffer_sizes(kind: &Kind, items: usize) -> ([usize; 2], usize) {
    let one = |size| ([size, 0], 1);
    match *kind {
        Kind::Null | Kind::Struct | Kind::Interned | Kind::Runs { .. } => ([0; 2], 0),
        Kind::Boolean { .. } => one(items.div_ceil(8)),
        Kind::Number { width, .. } | Kind::Dictionary { width, .. } => one(items * width),
        Kind::Wide { words, .. } => one(items * 8 * words),
        Kind::Union { dense: true, .. } => ([items, 4 * items], 2),
        Kind::Union { .. } => one(items),
        Kind::List { extent: Extent::Fixed(_), .. } => ([0; 2], 0),
        Kind::Text { extent, .. } | Kind::List { extent, .. } => match extent {
            Extent::Offsets(width) => one(if items == 0 { 0 } else { (items + 1) * width }),
            Extent::Ranges(width) => ([items * width; 2], 2),
            Extent::Views => one(items * 16),
            Extent::Fixed(size) => one(items.saturating_mul(size)),
        },
    }
}

/// # Safety
/// As for [`flatten`].
pub(in crate::ffi) unsafe fn dependency(
    partitions: u32,
    schema: *const ArrowSchema,
) -> Result<Dependency> {
    required((!schema.is_null()).then_some(()), "arrow_schema")?;
    // SAFETY: the caller's promise.
    let nodes = unsafe { flatten(schema, true) }?;
    Dependency::of_nodes(partitions, &nodes)
}

/// # Safety
/// As for [`borrow`].
pub(in crate::ffi) unsafe fn sample_ranges(
    dependency: &mut Dependency,
    samples: *const ArrowArray,
) -> Result<()> {
    required((!samples.is_null()).then_some(()), "arrow_samples")?;
    let shape = dependency.shape()?.clone();
    // SAFETY: the caller's promise.
    dependency.sample_array(&unsafe { borrow(&shape.root, samples) }?)
}

/// Borrows a batch, unless its schema does not fit `shape`.
///
/// # Safety
/// As for [`flatten`] and [`borrow`].
pub(super) unsafe fn checked<'a>(
    shape: &Shape,
    schema: &ArrowSchema,
    batch: &'a ArrowArray,
) -> Result<Array<'a>> {
    // SAFETY: the caller's promise. The batch is read as the type that its schema gives.
    unsafe {
        if batch.release.is_some() {
            // The columns' structs load while the schema is compared.
            let columns = slice(batch.children, batch.n_children as usize, "").unwrap_or_default();
            columns
                .iter()
                .take(shape.root.children.len())
                .for_each(|column| prefetch_struct(*column));
        }
        if is_spelled_as(schema, &mut shape.nodes.iter()) {
            return borrow(&shape.root, batch);
        }
        let nodes = flatten(schema, false)?;
        borrow(&shape.check_nodes(&nodes)?.root, batch)
    }
}

/// # Safety
/// As for [`flatten`] and [`borrow`]. `partitions` is NULL, or has an id for each row.
pub(super) unsafe fn write(
    writer: &mut OutputWriter,
    schema: &ArrowSchema,
    batch: &ArrowArray,
    partitions: *const u32,
    first: usize,
    taken: Out<usize>,
) -> Result<i32> {
    let shape = writer.shape()?;
    // SAFETY: the caller's promise.
    let (batch, partitions) = unsafe {
        let batch = checked(&shape, schema, batch)?;
        let partitions =
            (!partitions.is_null()).then(|| slice(partitions, batch.len, "partitions"));
        (batch, partitions.transpose()?)
    };
    let count = writer.write_array(&batch, first, partitions)?;
    taken.set(count);
    Ok(if first + count < batch.len { CUTDECK_NEED_MEMORY } else { CUTDECK_OK })
}

//! Borrows a host's schemas and arrays. Their structure is checked here, and their content when it is used.

use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Schema};

use super::{ArrowArray, ArrowSchema};
use crate::error::{Error, Result};
use crate::ffi::args::{CUTDECK_NUL_TERMINATED, Out, required, slice, text};
use crate::ffi::error::{CUTDECK_NEED_MEMORY, CUTDECK_OK};
use crate::records::Dependency;
use crate::records::arrow::{Array, Extent, Kind, MAX_DEPTH, Node, import_schema};
use crate::write::OutputWriter;

/// No array comes near this many items, and below it no size overflows.
const MOST_ITEMS: i64 = 1 << 56;

/// Refuses what would make arrow-schema panic or recurse without end.
///
/// # Safety
/// `schema` is NULL, or its pointers are NULL or keep the rules of the C data interface.
unsafe fn check_schema(schema: *const ArrowSchema, depth: usize) -> Result<()> {
    Error::check_limit("levels of nesting", depth, MAX_DEPTH)?;
    // SAFETY: the caller's promise.
    unsafe {
        let schema = &slice(schema, 1, "an Arrow schema")?[0];
        if schema.release.is_none() {
            return Err(Error::argument("an Arrow schema has been released"));
        }
        let format = text(schema.format, CUTDECK_NUL_TERMINATED, "an Arrow schema's format")?;
        if !schema.name.is_null() {
            text(schema.name, CUTDECK_NUL_TERMINATED, "an Arrow schema's name")?;
        }
        let children = match format.split(':').next() {
            Some("+s" | "+ud" | "+us") => schema.n_children.max(0),
            Some("+r") => 2,
            _ => format.starts_with('+').into(),
        };
        if schema.n_children != children {
            let found = schema.n_children;
            return Err(Error::argument(format_args!(
                "an Arrow schema of format \"{format}\" has {found} children"
            )));
        }
        let children = slice(schema.children, children as usize, "an Arrow schema's children")?;
        let dictionary = Some(&schema.dictionary).filter(|values| !values.is_null());
        children.iter().chain(dictionary).try_for_each(|inner| check_schema(*inner, depth + 1))
    }
}

/// # Safety
/// As for [`check_schema`].
unsafe fn parse_schema(schema: *const ArrowSchema) -> Result<Schema> {
    // SAFETY: the caller's promise. Both structs are the C data interface's.
    unsafe {
        check_schema(schema, 0).and_then(|()| import_schema(&*schema.cast::<FFI_ArrowSchema>()))
    }
}

/// # Safety
/// `array` is NULL, or its pointers are NULL or keep the rules of the C data interface during `'a`.
unsafe fn borrow<'a>(node: &Node, array: *const ArrowArray) -> Result<Array<'a>> {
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
    let sizes = buffer_sizes(&node.kind, items);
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
        let with_nulls = has_validity && array.null_count != 0 && !pointers[0].is_null() && len > 0;
        let validity = with_nulls.then(|| buffer(0, items.div_ceil(8))).transpose()?;
        let buffers = sizes.iter().enumerate().map(|(at, size)| buffer(skipped + at, *size));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        match node.kind {
            Kind::Text { extent: Extent::Offsets(width), .. } => {
                let last = buffers[0].rchunks(width).next().unwrap_or_default();
                buffers.push(buffer(
                    2,
                    size(last).ok_or_else(|| wrong("ends at a negative offset"))?,
                )?);
            }
            Kind::Text { extent: Extent::Views, .. } => {
                for (at, bytes) in buffer(found - 1, 8 * (found - 3))?.chunks(8).enumerate() {
                    buffers.push(buffer(
                        2 + at,
                        size(bytes).ok_or_else(|| wrong("has a buffer of negative size"))?,
                    )?);
                }
            }
            _ => {}
        }
        let children = borrow_children(node, array)
            .unwrap_or_else(|| Err(wrong("does not have its type's children")))?;
        Ok(Array {
            len,
            offset,
            validity: validity.map(|bitmap| (bitmap, offset)),
            buffers,
            children,
        })
    }
}

/// # Safety
/// As for [`borrow`].
unsafe fn borrow_children<'a>(node: &Node, array: &ArrowArray) -> Option<Result<Vec<Array<'a>>>> {
    // SAFETY: the caller's promise.
    unsafe {
        let children = match node.kind {
            Kind::Dictionary { .. } => std::slice::from_ref(&array.dictionary),
            _ => slice(array.children, array.n_children as usize, "").ok()?,
        };
        let ends =
            if let Kind::Runs { width } = node.kind { Some(node.run_ends(width)) } else { None };
        let nodes = || ends.iter().chain(&node.children);
        (children.len() == nodes().count())
            .then(|| nodes().zip(children).map(|(node, child)| borrow(node, *child)).collect())
    }
}

/// A little-endian number, unless it is negative.
fn size(bytes: &[u8]) -> Option<usize> {
    let positive = bytes.last().is_none_or(|top| *top < 0x80);
    positive.then(|| bytes.iter().rfold(0, |size, &byte| size << 8 | usize::from(byte)))
}

/// The sizes of the buffers after the bitmap, as far as they follow from the number of items.
fn buffer_sizes(kind: &Kind, items: usize) -> Vec<usize> {
    match *kind {
        Kind::Null | Kind::Struct | Kind::Runs { .. } => vec![],
        Kind::Boolean { .. } => vec![items.div_ceil(8)],
        Kind::Number { width, .. } | Kind::Dictionary { width, .. } => vec![items * width],
        Kind::Wide { words, .. } => vec![items * 8 * words],
        Kind::Union { dense: true, .. } => vec![items, 4 * items],
        Kind::Union { .. } => vec![items],
        Kind::List { extent: Extent::Fixed(_), .. } => vec![],
        Kind::Text { extent, .. } | Kind::List { extent, .. } => match extent {
            Extent::Offsets(width) => vec![if items == 0 { 0 } else { (items + 1) * width }],
            Extent::Ranges(width) => vec![items * width; 2],
            Extent::Views => vec![items * 16],
            Extent::Fixed(size) => vec![items.saturating_mul(size)],
        },
    }
}

/// # Safety
/// As for [`check_schema`].
pub(in crate::ffi) unsafe fn dependency(
    partitions: u32,
    schema: *const ArrowSchema,
) -> Result<Dependency> {
    required((!schema.is_null()).then_some(()), "arrow_schema")?;
    // SAFETY: the caller's promise. Both structs are the C data interface's.
    unsafe {
        check_schema(schema, 0).and_then(|()| Dependency::of_exported(partitions, &*schema.cast()))
    }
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
    dependency.sample_array(&shape, &unsafe { borrow(&shape.root, samples) }?)
}

/// # Safety
/// As for [`check_schema`] and [`borrow`]. `partitions` is NULL, or has an id for each row.
pub(super) unsafe fn write(
    writer: &mut OutputWriter,
    schema: &ArrowSchema,
    batch: &ArrowArray,
    partitions: *const u32,
    first: usize,
    taken: Out<usize>,
) -> Result<i32> {
    let shape = writer.shape()?;
    // SAFETY: the caller's promise. The batch is read as the shuffle's type only once it is known to have it.
    let (batch, partitions) = unsafe {
        shape.check(&DataType::Struct(parse_schema(schema)?.fields))?;
        let batch = borrow(&shape.root, batch)?;
        let partitions =
            (!partitions.is_null()).then(|| slice(partitions, batch.len, "partitions"));
        (batch, partitions.transpose()?)
    };
    if first > batch.len {
        return Err(Error::argument(format_args!(
            "first_row is {first}, but the batch has {} rows",
            batch.len
        )));
    }
    let count = writer.write_array(&batch, first, partitions)?;
    taken.set(count);
    Ok(if first + count < batch.len { CUTDECK_NEED_MEMORY } else { CUTDECK_OK })
}

//! The description of a shuffle.

use super::args::{SizePrefixed, choose, flags, read_struct, slice};
use super::arrow::{self, ArrowArray, ArrowSchema};
use super::batch::cutdeck_batch;
use super::callbacks::{cutdeck_task_options, task_options};
use crate::error::{Error, Result};
use crate::model::{
    Aggregator, Dependency, KeyField, KeyOrdering, KeyType, Layout, MAX_FIELDS, Number,
    Partitioner, Width,
};

/// Layout: opaque keys and values.
pub const CUTDECK_LAYOUT_BYTES: u32 = 0;
/// Layout: no keys, and values shaped like Spark's UnsafeRow. Any other bytes still come back unchanged.
pub const CUTDECK_LAYOUT_ROWS: u32 = 1;
/// Layout: Arrow record batches, for cutdeck_write_arrow. docs/arrow.md is the guide.
pub const CUTDECK_LAYOUT_ARROW: u32 = 2;

/// Width: each key, or value, has its own length.
pub const CUTDECK_WIDTH_VARIABLE: u32 = 0;
/// Width: records have no key, or no value.
pub const CUTDECK_WIDTH_NONE: u32 = 0xFFFF_FFFF;

/// Partitioner: each batch gives its records' partitions.
pub const CUTDECK_PARTITIONER_GIVEN: u32 = 0;
/// Partitioner: Spark SQL's pmod(hash(key fields), partitions).
pub const CUTDECK_PARTITIONER_HASH: u32 = 1;
/// Partitioner: ranges of keys, computed from the dependency's samples.
pub const CUTDECK_PARTITIONER_RANGE: u32 = 2;
/// Partitioner: equal numbers of records, placed the same way whatever order they arrive in.
pub const CUTDECK_PARTITIONER_ROUND_ROBIN: u32 = 3;

/// Ordering: the records that one map gave one partition keep their order. See CUTDECK_TASK_MAP_ORDER.
pub const CUTDECK_ORDERING_NONE: u32 = 0;
/// Ordering: readers sort by the key fields. Ties go by map index, then partition, then arrival.
pub const CUTDECK_ORDERING_KEY: u32 = 1;
/// Ordering: readers sort by the task's `compare` callback. Ties go as under CUTDECK_ORDERING_KEY.
pub const CUTDECK_ORDERING_HOST: u32 = 2;

/// Aggregator: none.
pub const CUTDECK_AGGREGATOR_NONE: u32 = 0;
/// Aggregator: readers deliver records with the same key next to each other.
pub const CUTDECK_AGGREGATOR_GROUP: u32 = 1;
/// Aggregator: one record for each key, whose value is the count as an int64_t.
pub const CUTDECK_AGGREGATOR_COUNT: u32 = 2;
/// Aggregator: the sum of int64_t values. Overflow is an error. This and the next five need a value_width of 8.
pub const CUTDECK_AGGREGATOR_SUM_INT64: u32 = 3;
/// Aggregator: the smallest int64_t.
pub const CUTDECK_AGGREGATOR_MIN_INT64: u32 = 4;
/// Aggregator: the largest int64_t.
pub const CUTDECK_AGGREGATOR_MAX_INT64: u32 = 5;
/// Aggregator: the sum of doubles.
pub const CUTDECK_AGGREGATOR_SUM_FLOAT64: u32 = 6;
/// Aggregator: the smallest double.
pub const CUTDECK_AGGREGATOR_MIN_FLOAT64: u32 = 7;
/// Aggregator: the largest double, which is NaN if there is one.
pub const CUTDECK_AGGREGATOR_MAX_FLOAT64: u32 = 8;
/// Aggregator: the task's combine callbacks. Combined values vary in width.
pub const CUTDECK_AGGREGATOR_HOST: u32 = 9;

/// Dependency flag: writers also apply the aggregator, so that fewer records are stored.
pub const CUTDECK_MAP_SIDE_COMBINE: u32 = 1;
/// Dependency flag: Spark's serializer for these records does not support relocation. As in Spark, the shuffle then
/// never gets CUTDECK_WRITER_SERIALIZED.
pub const CUTDECK_NOT_RELOCATABLE: u32 = 2;
/// Dependency flag: the map stage is a barrier stage, whose output is never push-merged.
pub const CUTDECK_BARRIER: u32 = 4;
/// Dependency flag: the host promises that every attempt of a map writes the same records to the same
/// partitions. The driver then does not compare a rerun with the output that it replaces, and never gives
/// CUTDECK_COMMIT_RERUN_READERS.
pub const CUTDECK_DETERMINISTIC: u32 = 8;

/// Key type: a string or binary value, compared as unsigned bytes.
pub const CUTDECK_KEY_BYTES: u32 = 0;
/// Key type: a byte or a boolean.
pub const CUTDECK_KEY_INT8: u32 = 1;
/// Key type: a short.
pub const CUTDECK_KEY_INT16: u32 = 2;
/// Key type: an int or a date.
pub const CUTDECK_KEY_INT32: u32 = 3;
/// Key type: a long, a timestamp, or an unscaled decimal of at most 18 digits.
pub const CUTDECK_KEY_INT64: u32 = 4;
/// Key type: an unsigned 32-bit integer. It hashes like the signed one with the same bits.
pub const CUTDECK_KEY_UINT32: u32 = 5;
/// Key type: an unsigned 64-bit integer. It hashes like the signed one with the same bits.
pub const CUTDECK_KEY_UINT64: u32 = 6;
/// Key type: a float. -0.0 equals 0.0, and NaN is the largest value.
pub const CUTDECK_KEY_FLOAT32: u32 = 7;
/// Key type: a double. -0.0 equals 0.0, and NaN is the largest value.
pub const CUTDECK_KEY_FLOAT64: u32 = 8;
/// Key type: a decimal of more than 18 digits, as big-endian two's complement of any length.
pub const CUTDECK_KEY_WIDE_DECIMAL: u32 = 9;

/// Key field flag: larger values come first.
pub const CUTDECK_DESCENDING: u32 = 1;
/// Key field flag: nulls come after every value, not before.
pub const CUTDECK_NULLS_LAST: u32 = 2;

/// One field of a key.
#[repr(C)]
pub struct cutdeck_key_field {
    /// For rows and Arrow, the field's index. For bytes, its offset in the key; a variable-width type takes the rest.
    pub position: u32,
    /// A CUTDECK_KEY_ type. For Arrow it is 0, since the schema has the types.
    pub kind: u32,
    /// CUTDECK_DESCENDING and CUTDECK_NULLS_LAST.
    pub flags: u32,
}

pub(super) fn width_code(width: Width) -> u32 {
    match width {
        Width::Variable => CUTDECK_WIDTH_VARIABLE,
        Width::Fixed(0) => CUTDECK_WIDTH_NONE,
        Width::Fixed(width) => width,
    }
}

/// What a shuffle moves, and how. Zero is each field's default; only num_partitions has none.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cutdeck_dependency {
    pub struct_size: usize,
    pub num_partitions: u32,
    /// A CUTDECK_LAYOUT_.
    pub layout: u32,
    /// For bytes: the size of every key, or a CUTDECK_WIDTH_.
    pub key_width: u32,
    /// For bytes: the size of every value, or a CUTDECK_WIDTH_.
    pub value_width: u32,
    /// For rows: the number of fields. Their types are not needed.
    pub row_fields: u32,
    /// A CUTDECK_PARTITIONER_.
    pub partitioner: u32,
    /// A CUTDECK_ORDERING_.
    pub ordering: u32,
    /// A CUTDECK_AGGREGATOR_.
    pub aggregator: u32,
    /// Dependency flags.
    pub flags: u32,
    pub num_key_fields: u32,
    /// The fields to hash, range and order by. For bytes, none means the whole key as bytes.
    pub key_fields: *const cutdeck_key_field,
    /// For CUTDECK_PARTITIONER_RANGE: keys (or rows), in any order, that the ranges split evenly. To choose the
    /// bounds yourself, give exactly num_partitions - 1 samples. A range includes its upper bound.
    pub samples: *const cutdeck_batch,
    /// For ranges under CUTDECK_ORDERING_HOST: the comparator that sorts the samples during this call.
    pub sample_options: *const cutdeck_task_options,
    /// For Arrow: the schema of every batch, as a struct of the columns.
    pub arrow_schema: *const ArrowSchema,
    /// For Arrow, in place of `samples`: a batch of that schema.
    pub arrow_samples: *const ArrowArray,
}

// SAFETY: plain numbers and raw pointers, with no padding.
unsafe impl SizePrefixed for cutdeck_dependency {}

const KEY_TYPES: [KeyType; 10] = {
    use KeyType::*;
    [Bytes, Int8, Int16, Int32, Int64, UInt32, UInt64, Float32, Float64, WideDecimal]
};

const AGGREGATORS: [Option<Aggregator>; 10] = {
    use Aggregator::*;
    use Number::*;
    [
        None,
        Some(Group),
        Some(Count),
        Some(Sum(Int64)),
        Some(Min(Int64)),
        Some(Max(Int64)),
        Some(Sum(Float64)),
        Some(Min(Float64)),
        Some(Max(Float64)),
        Some(Host),
    ]
};

impl cutdeck_dependency {
    /// A plain shuffle with its layout.
    ///
    /// # Safety
    /// Its schema is NULL, or keeps the rules of the Arrow C data interface.
    unsafe fn plain(&self) -> Result<Dependency> {
        let for_records = self.row_fields | self.key_width | self.value_width != 0
            || !self.samples.is_null()
            || !self.sample_options.is_null();
        match self.layout {
            CUTDECK_LAYOUT_ARROW if for_records => Err(Error::argument(
                "widths, row_fields and samples of records are not for the Arrow layout",
            )),
            // SAFETY: the caller's promise.
            CUTDECK_LAYOUT_ARROW => unsafe {
                arrow::dependency(self.num_partitions, self.arrow_schema)
            },
            _ if !self.arrow_schema.is_null() || !self.arrow_samples.is_null() => {
                Err(Error::argument("arrow_schema and arrow_samples are for the Arrow layout"))
            }
            _ => Ok(Dependency::new(self.num_partitions, self.layout()?)),
        }
    }

    fn layout(&self) -> Result<Layout> {
        let width = |width| match width {
            CUTDECK_WIDTH_VARIABLE => Width::Variable,
            CUTDECK_WIDTH_NONE => Width::Fixed(0),
            width => Width::Fixed(width),
        };
        match (self.layout, self.row_fields, self.key_width | self.value_width) {
            (CUTDECK_LAYOUT_BYTES, 0, _) => {
                Ok(Layout::Bytes { key: width(self.key_width), value: width(self.value_width) })
            }
            (CUTDECK_LAYOUT_ROWS, fields, 0) => Ok(Layout::Rows { fields }),
            (CUTDECK_LAYOUT_BYTES, ..) => Err(Error::argument("row_fields is for the rows layout")),
            (CUTDECK_LAYOUT_ROWS, ..) => {
                Err(Error::argument("key_width and value_width are for the bytes layout"))
            }
            (layout, ..) => {
                Err(Error::argument(format_args!("layout has the unknown value {layout}")))
            }
        }
    }
}

fn key_field(field: &cutdeck_key_field) -> Result<KeyField> {
    let [descending, nulls_last] = flags(field.flags, "a key field's flags")?;
    let kind = choose(&KEY_TYPES, field.kind, "a key field's kind")?;
    Ok(KeyField { position: field.position, kind, descending, nulls_last })
}

/// # Safety
/// `dependency`, and the structs that it points to, keep the header's rule for structs.
pub(super) unsafe fn parse_dependency(dependency: *const cutdeck_dependency) -> Result<Dependency> {
    // SAFETY: the caller's promise.
    let given = unsafe { read_struct(dependency, "dependency") }?;
    Error::check_limit("key fields", given.num_key_fields as usize, MAX_FIELDS as usize)?;
    // SAFETY: the caller's promise.
    let fields = unsafe { slice(given.key_fields, given.num_key_fields as usize, "key_fields") }?;
    let [map_side_combine, not_relocatable, barrier, deterministic] =
        flags(given.flags, "the dependency's flags")?;
    let mut dependency = Dependency {
        key: fields.iter().map(key_field).collect::<Result<_>>()?,
        ordering: choose(
            &[None, Some(KeyOrdering::Fields), Some(KeyOrdering::Host)],
            given.ordering,
            "ordering",
        )?,
        aggregator: choose(&AGGREGATORS, given.aggregator, "aggregator")?,
        map_side_combine,
        relocatable: !not_relocatable,
        barrier,
        deterministic,
        // SAFETY: the caller's promise.
        ..unsafe { given.plain() }?
    };
    dependency.partitioner = match given.partitioner {
        CUTDECK_PARTITIONER_RANGE if given.layout == CUTDECK_LAYOUT_ARROW => {
            // SAFETY: the caller's promise.
            return unsafe { arrow::sample_ranges(&mut dependency, given.arrow_samples) }
                .map(|()| dependency);
        }
        CUTDECK_PARTITIONER_RANGE => {
            let subjects = match dependency.layout {
                Layout::Bytes { key, .. } => Layout::Bytes { key, value: Width::Fixed(0) },
                rows => rows,
            };
            // SAFETY: the caller's promise.
            let (samples, options) = unsafe {
                let mut samples = read_struct(given.samples, "samples")?;
                if subjects.value() == Width::Fixed(0) {
                    (samples.values_len, samples.value_offsets) = (0, std::ptr::null());
                }
                (samples.records(subjects)?.0, task_options(given.sample_options)?)
            };
            return dependency.sample_ranges(samples, &options.callbacks).map(|()| dependency);
        }
        _ if !given.samples.is_null()
            || !given.arrow_samples.is_null()
            || !given.sample_options.is_null() =>
        {
            return Err(Error::argument("samples are for the range partitioner"));
        }
        CUTDECK_PARTITIONER_GIVEN => Partitioner::Given,
        CUTDECK_PARTITIONER_HASH => Partitioner::Hash,
        CUTDECK_PARTITIONER_ROUND_ROBIN => Partitioner::RoundRobin,
        other => {
            return Err(Error::argument(format_args!("partitioner has the unknown value {other}")));
        }
    };
    Ok(dependency)
}

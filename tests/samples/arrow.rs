//! Samples of the Arrow layout.

use std::sync::Arc;

use arrow_buffer::Buffer;
use cutdeck::Dependency;
use cutdeck::arrow_data::ArrayData;
use cutdeck::arrow_schema::DataType::{self, *};
use cutdeck::arrow_schema::{Field, FieldRef, IntervalUnit, Schema, UnionFields, UnionMode};

use super::{Content, Random, Sample};

/// Little-endian numbers of `width` bytes.
fn numbers(width: usize, values: impl IntoIterator<Item = usize>) -> Buffer {
    let bytes = |value: usize| value.to_le_bytes().into_iter().chain([0; 24]).take(width);
    Buffer::from_slice_ref(values.into_iter().flat_map(bytes).collect::<Vec<_>>())
}

fn array(field: &Field, len: usize, random: &mut Random) -> ArrayData {
    let kind = field.data_type();
    let sizes: Vec<_> = (0..len).map(|_| random.below(4)).collect();
    let offsets: Vec<_> = (0..=len).map(|end| sizes[..end].iter().sum()).collect();
    let (total, starts) = (offsets[len], |width| numbers(width, offsets.clone()));
    let mut small = |width, count, bound| numbers(width, (0..count).map(|_| random.below(bound)));
    let (buffers, children): (_, Vec<(FieldRef, usize)>) = match kind {
        Null => (vec![], vec![]),
        Boolean => (vec![small(1, len.div_ceil(8), 256)], vec![]),
        Utf8 => (vec![starts(4), small(1, total, 128)], vec![]),
        LargeBinary => (vec![starts(8), small(1, total, 256)], vec![]),
        Utf8View => (vec![numbers(16, sizes.iter().map(|size| 1 | (97 + size) << 32))], vec![]),
        FixedSizeBinary(width) => (vec![small(1, len * *width as usize, 256)], vec![]),
        List(item) | Map(item, _) => (vec![starts(4)], vec![(item.clone(), total)]),
        LargeListView(item) => {
            let starts = numbers(8, offsets[..len].to_vec());
            (vec![starts, numbers(8, sizes)], vec![(item.clone(), total)])
        }
        // Every other list has the same range.
        ListView(item) => {
            let ranges =
                (0..len).map(|at| if at % 2 == 0 { (0, 5) } else { (offsets[at], sizes[at]) });
            let (starts, sizes): (Vec<_>, Vec<_>) = ranges.unzip();
            (vec![numbers(4, starts), numbers(4, sizes)], vec![(item.clone(), total)])
        }
        FixedSizeList(item, size) => (vec![], vec![(item.clone(), len * *size as usize)]),
        Struct(fields) => (vec![], fields.iter().map(|field| (field.clone(), len)).collect()),
        Dictionary(index, values) => {
            let indexes = small(index.primitive_width().unwrap(), len, 5);
            (vec![indexes], vec![(required("", (**values).clone()), 5)])
        }
        Union(fields, mode) => {
            let places = (*mode == UnionMode::Dense).then(|| numbers(4, 0..len));
            let buffers = [small(1, len, fields.len())].into_iter().chain(places).collect();
            (buffers, fields.iter().map(|(_, field)| (field.clone(), len)).collect())
        }
        RunEndEncoded(_, values) => {
            let ints = |values: [usize; 2]| {
                ArrayData::builder(Int32).len(2).add_buffer(numbers(4, values)).build().unwrap()
            };
            let values = match values.data_type() {
                Int32 => ints([7, 9]),
                _ => array(values, 2, random),
            };
            let children = vec![ints([len / 2, len]), values];
            return ArrayData::builder(kind.clone()).len(len).child_data(children).build().unwrap();
        }
        _ => (vec![small(kind.primitive_width().unwrap(), len, 100)], vec![]),
    };
    let valid = (0..len.div_ceil(8)).map(|_| random.below(256) | random.below(256));
    let valid =
        (field.is_nullable() && !matches!(kind, Null | Union(..))).then(|| numbers(1, valid));
    let children = children.iter().map(|(field, len)| array(field, *len, random)).collect();
    let array = ArrayData::builder(kind.clone()).len(len).null_bit_buffer(valid).buffers(buffers);
    array.child_data(children).align_buffers(true).build().unwrap()
}

fn nullable(name: &str, kind: DataType) -> FieldRef {
    Arc::new(Field::new(name, kind, true))
}

fn required(name: &str, kind: DataType) -> FieldRef {
    Arc::new(Field::new(name, kind, false))
}

fn sample(name: &str, rows: usize, columns: Vec<Field>) -> Sample {
    let schema = Schema::new(columns);
    let all = Field::new("", Struct(schema.fields().clone()), false);
    Sample {
        name: name.to_owned(),
        dependency: Dependency::arrow(1, &schema).unwrap(),
        settings: Vec::new(),
        content: Content::Batch(array(&all, rows, &mut Random(rows as u64))),
    }
}

fn columns(kinds: impl IntoIterator<Item = DataType>) -> Vec<Field> {
    (0..).zip(kinds).map(|(at, kind)| Field::new(format!("c{at}"), kind, true)).collect()
}

pub fn samples() -> Vec<Sample> {
    let item = |kind| nullable("item", kind);
    let pair = Struct([required("key", Utf8), nullable("value", Int16)].into());
    let either = || UnionFields::from_iter([(0, nullable("a", Int32)), (1, nullable("b", Utf8))]);
    let dictionary = |index| Dictionary(Box::new(index), Box::new(Utf8));
    let flat = [
        Null,
        Boolean,
        Int8,
        Float16,
        Float64,
        Decimal128(10, 2),
        Decimal128(30, 2),
        Decimal256(50, 0),
        Interval(IntervalUnit::MonthDayNano),
        LargeBinary,
        Utf8View,
        FixedSizeBinary(3),
    ];
    let nested = [
        List(item(List(item(Utf8)))),
        LargeListView(item(Int32)),
        FixedSizeList(item(Int8), 2),
        Map(required("entries", pair.clone()), false),
        pair,
    ];
    let mut encoded = columns([
        dictionary(Int8),
        Union(either(), UnionMode::Dense),
        Union(either(), UnionMode::Sparse),
        RunEndEncoded(required("run_ends", Int32), nullable("values", Int32)),
    ]);
    encoded.push(Field::new("ordered", dictionary(UInt16), true).with_dict_is_ordered(true));
    let inner = Struct([required("word", dictionary(Int8)), required("count", Int16)].into());
    let runs = RunEndEncoded(required("run_ends", Int32), required("values", FixedSizeBinary(40)));
    let typed = [
        sample("arrow-shared", 60, columns([ListView(item(Int32)), runs])),
        sample("arrow-flat", 60, columns(flat)),
        sample("arrow-nested", 60, columns(nested)),
        sample("arrow-encoded", 60, encoded),
        sample("arrow-required", 60, columns([Struct([required("inner", inner)].into())])),
    ];
    let as_records = typed.iter().map(|sample| sample.in_codec("lz4")).collect();
    let plain = sample("arrow", 100, columns([Int64, Utf8])).in_every_form();
    [plain, as_records, typed.into()].concat()
}

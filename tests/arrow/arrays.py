"""Seeded random types and arrays, as awkward as Arrow allows: sliced, overlapping, and with junk under nulls."""

import decimal
import itertools

import pyarrow as pa

decimal.getcontext().prec = 100
INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
TIMES = [pa.date32(), pa.time32("s"), pa.time64("us"), pa.timestamp("us"), pa.timestamp("ms", "UTC"), pa.duration("s")]
DECIMALS = [pa.decimal32(9, 2), pa.decimal64(18, 0), pa.decimal128(15, 2), pa.decimal128(38, 5)]
DECIMALS += [pa.decimal256(12, 1), pa.decimal256(76, 0)]
STRINGS = [pa.string(), pa.large_string(), pa.string_view()]
BINARIES = [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(0), pa.binary(3), pa.binary(20)]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
LEAVES = [*INTEGERS, *TIMES, *DECIMALS, *STRINGS, *BINARIES, *FLOATS, pa.bool_(), pa.null(), pa.date64()]
LEAVES += [pa.month_day_nano_interval()]


def random_type(rng, depth):
    if depth == 0 or rng.random() < 0.5:
        return rng.choice(LEAVES)

    def inner():
        return random_type(rng, depth - 1)

    def fields(least):
        return [pa.field(f"f{at}", inner()) for at in range(rng.randint(least, 3))]

    def union():
        members = fields(1)
        return pa.union(members, rng.choice(["sparse", "dense"]), rng.sample(range(100), len(members)))

    def encodable():
        """Arrow's C++ library has no dictionary of dictionaries, and no runs of runs."""
        values = inner()
        return encodable() if pa.types.is_dictionary(values) or pa.types.is_run_end_encoded(values) else values

    return rng.choice(
        [
            lambda: rng.choice([pa.list_, pa.large_list])(inner()),
            lambda: rng.choice([pa.list_view, pa.large_list_view])(inner()),
            lambda: pa.list_(inner(), rng.randint(0, 3)),
            lambda: pa.map_(rng.choice([pa.string(), pa.int32()]), inner()),
            lambda: pa.struct(fields(0)),
            union,
            lambda: pa.dictionary(rng.choice(INTEGERS), encodable(), rng.random() < 0.5),
            lambda: pa.run_end_encoded(rng.choice([pa.int32(), pa.int64()]), encodable()),
        ]
    )()


def random_schema(rng, depth=3):
    fields = [pa.field(f"c{at}", random_type(rng, depth)) for at in range(rng.randint(1, 6))]
    return pa.schema([fields[0].with_metadata({"unit": "é"}), *fields[1:]], {"made by": "a test"})


def random_value(rng, kind):
    if kind in INTEGERS:
        bits = rng.choice([3, kind.bit_width])
        return rng.getrandbits(bits) - (2 ** (bits - 1) if pa.types.is_signed_integer(kind) else 0)
    if kind in TIMES:
        return rng.randrange(86400)
    if kind in DECIMALS:
        most = 10 ** rng.choice([2, kind.precision]) - 1
        return decimal.Decimal(rng.randint(-most, most)).scaleb(-kind.scale)
    if kind in STRINGS:
        return "".join(rng.choices("ab\0é€", k=rng.choice([0, 1, 2, 11, 13, 70])))
    if kind in BINARIES:
        return rng.randbytes(kind.byte_width if pa.types.is_fixed_size_binary(kind) else rng.randrange(20))
    if kind in FLOATS:
        return rng.choice([0.0, -0.0, float("nan"), float("inf"), float("-inf"), 1.5, rng.randint(-999, 999) / 4])
    return {
        pa.bool_(): rng.random() < 0.5,
        pa.null(): None,
        pa.date64(): 86_400_000 * rng.randint(-999, 999),
        pa.month_day_nano_interval(): tuple(rng.randint(-(2**bits), 2**bits) for bits in (2, 30, 60)),
    }[kind]


def random_array(rng, kind, length, *, nulls=True):
    before = rng.choice([0, 0, 1, 11])
    size = before + length + rng.choice([0, 2])
    share = rng.choice([0, 0, 0.1, 0.9]) if nulls else 0
    valid = pa.array([rng.random() >= share for _ in range(size)], pa.bool_()).buffers()[1] if share else None
    return whole_array(rng, kind, size, valid).slice(before, length)


def whole_array(rng, kind, size, valid):
    def numbers(values, kind):
        return pa.array(list(values), kind).buffers()[1]

    def build(buffers, children=None):
        return pa.Array.from_buffers(kind, size, buffers, children=children)

    is_ = pa.types
    large = pa.int64() if is_.is_large_list(kind) or is_.is_large_list_view(kind) else pa.int32()
    if kind in LEAVES:
        pool = [random_value(rng, kind) for _ in range(rng.choice([2, 300]))]
        plain = pa.array(rng.choices(pool, k=size), kind)
        return plain if kind == pa.null() or valid is None else build([valid, *plain.buffers()[1:]])
    if is_.is_dictionary(kind):
        values = random_array(rng, kind.value_type, rng.randint(1, 100))
        indexes = numbers((rng.randrange(len(values)) for _ in range(size)), kind.index_type)
        return pa.DictionaryArray.from_buffers(kind, size, [valid, indexes], values)
    if is_.is_run_end_encoded(kind):
        ends = sorted({size + 1, *(rng.randint(1, size + 1) for _ in range(size // 3))})
        return build([None], [pa.array(ends, kind.run_end_type), random_array(rng, kind.value_type, len(ends))])
    if is_.is_struct(kind):
        return build([valid], [random_array(rng, field.type, size) for field in kind])
    if is_.is_union(kind):
        buffers = [None, numbers(rng.choices(kind.type_codes, k=size), pa.int8())]
        buffers += [numbers(range(size), pa.int32())] if kind.mode == "dense" else []
        return build(buffers, [random_array(rng, field.type, size) for field in kind])
    if is_.is_fixed_size_list(kind):
        return build([valid], [random_array(rng, kind.value_type, size * kind.list_size)])
    sizes = [rng.randrange(4) for _ in range(size)]
    if is_.is_list_view(kind) or is_.is_large_list_view(kind):
        starts = numbers((rng.randrange(size + 1) for _ in sizes), large)
        return build([valid, starts, numbers(sizes, large)], [random_array(rng, kind.value_type, size + 3)])
    offsets = list(itertools.accumulate(sizes, initial=rng.choice([0, 2])))
    if is_.is_map(kind):
        keys = random_array(rng, kind.key_type, offsets[-1], nulls=False)
        values = random_array(rng, kind.item_type, offsets[-1])
        items = pa.StructArray.from_arrays([keys, values], fields=[kind.key_field, kind.item_field])
    else:
        items = random_array(rng, kind.value_type, offsets[-1])
    return build([valid, numbers(offsets, large)], [items])


def random_batch(rng, schema, rows):
    return pa.RecordBatch.from_arrays([random_array(rng, field.type, rows) for field in schema], schema=schema)

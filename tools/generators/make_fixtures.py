"""Has Spark write rows of every SQL type, and the hashes of typed keys. See tests/spark_fixtures/README.md."""

import itertools
import sys
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from spark_rows import capturing_session

# Each expression makes a value from `r`, a pseudo-random long.
TEXT = "left(sha2(string(r), 256), int(pmod(r, 20)))"
WIDE_DECIMAL = "cast(shiftright(r, int(pmod(r, 64))) as decimal(19,0))"
FIXED = {
    "boolean": "r % 2 = 0",
    "byte": "tinyint(r % 128)",
    "short": "smallint(r % 32768)",
    "int": "int(r % 2147483648)",
    "long": "r",
    "float": "float(r % 100000 / 100)",
    "double": "element_at(array(r / 7, r % 9999 / 100, -0.0D, double('NaN')), int(pmod(r, 4)) + 1)",
    "date": "date_from_unix_date(int(r % 20000))",
    "timestamp": "timestamp_micros(r % 2000000000000000)",
    "timestamp_ntz": "cast(timestamp_seconds(r % 2000000000) as timestamp_ntz)",
    "time": "make_time(int(pmod(r, 24)), int(pmod(r, 59)), int(pmod(r, 53)))",
    "year_month": "make_ym_interval(0, int(r % 500))",
    "day_time": "make_dt_interval(int(r % 500), 0, 0, int(r % 59))",
    "decimal": "cast(r % 10000000 / 100 as decimal(18,2))",
    "void": "null",
}
VARIABLE = {
    "string": TEXT,
    "category": "element_at(array('', 'é', 'eight ch', '北京市'), int(pmod(r, 4)) + 1)",
    "char": "cast(rpad(string(pmod(r, 99)), 5) as char(5))",
    "collated": f"collate({TEXT}, 'UTF8_LCASE')",
    "binary": "unhex(left(sha2(string(r), 512), 2 * int(pmod(r, 25))))",
    "point": "st_geomfromwkb(unhex(concat('0101000000', lpad(hex(r), 14, '0'), 'F03F', '0000000000000040')))",
}
# These reserve 16 bytes in a row even when they are null.
RESERVED = {
    "wide_decimal": f"{WIDE_DECIMAL} * {WIDE_DECIMAL}",
    "small_wide_decimal": "cast(r % 100000 / 100 as decimal(38,2))",
    "calendar": "make_interval(0, int(r % 50), 0, int(r % 40), 0, 0, int(r % 59))",
    "nanos": "cast(concat('2020-01-01 00:00:00.', pmod(r, 1000000000)) as timestamp_ntz(9))",
}
NESTED = {
    "ints": "transform(array_repeat(0, int(pmod(r, 6))), (_, i) -> nullif(int(r % 7) + i, 3))",
    "strings": f"array({TEXT}, null)",
    "decimals": "array(cast(r as decimal(38,0)))",
    "map": "map(string(r % 10), r % 1000)",
    "struct": f"named_struct('a', int(r % 9), 'b', {TEXT}, 'c', array(struct(r % 2 = 0)))",
    "variant": "parse_json(to_json(named_struct('n', r % 1000, 's', string(r % 10))))",
}
SCALARS = [*FIXED.values(), TEXT, VARIABLE["category"], RESERVED["small_wide_decimal"]]
HUNDRED = {f"c{index}": SCALARS[index % len(SCALARS)] for index in range(100)}
TABLES: dict[str, tuple[dict[str, str], int]] = {
    "fixed": (FIXED, 250),
    "variable": (VARIABLE, 250),
    "reserved": (RESERVED, 250),
    "nested": (NESTED, 125),
    "hundred": (HUNDRED, 50),
    "all": (FIXED | VARIABLE | RESERVED | NESTED, 50),
    "no_fields": ({}, 50),
}

FLOATS = ["0", "-0.0", "1", "-1", "1.5", "128", "NaN", "Infinity", "-Infinity", "3.4028235E38"]
KEYS = {
    "boolean": ["false", "true"],
    "byte": ["0", "1", "-1", "127", "-128"],
    "short": ["0", "1", "-1", "128", "32767", "-32768"],
    "int": ["0", "1", "-1", "128", str(2**31 - 1), str(-(2**31))],
    "long": ["0", "1", "-1", "128", str(2**63 - 1), str(-(2**63))],
    "float": FLOATS,
    "double": [*FLOATS, "1.7976931348623157E308"],
    "string": ["", "a", "ab", "abc", "abcd", "abcde", "é", "eight ch", "北京市", "é" * 21],
    "binary": ["", "00", "FF", "80FF", "FF80FF", "FFFFFFFF", "01020304FF", "F0" * 19],
    "decimal(18,2)": ["0", "1", "-1", "128", "1.28", "9" * 16 + ".99", "-" + "9" * 16 + ".99"],
    "decimal(38,0)": ["0", "1", "-1", "127", "128", "-128", "-129", "9" * 38, "-" + "9" * 38],
}


def typed_rows(spark: SparkSession, columns: dict[str, str], count: int) -> DataFrame:
    """Rows in which a fifth of the values are null, except in the first fifth of the rows."""
    seeds = spark.range(0, count, 1, 1)
    return seeds.selectExpr(
        *(
            f"if(id >= {count // 5} and pmod(xxhash64(id, {index}, 0), 5) = 0, null, "
            f"transform(array(xxhash64(id, {index})), r -> {expression})[0]) as `{name}`"
            for index, (name, expression) in enumerate(columns.items())
        )
    )


def hashed_keys(spark: SparkSession) -> DataFrame:
    """Every listed value of each key type and null, then the hashes of the keys."""
    cycles = (itertools.cycle([*values, None]) for values in KEYS.values())
    rows = ", ".join(
        "(" + ", ".join("string(null)" if text is None else f"'{text}'" for text in row) + ")"
        for row in itertools.islice(zip(*cycles, strict=True), 36)
    )
    names = [f"k{index}" for index in range(len(KEYS))]
    keys = spark.sql(f"select * from values {rows} as t({', '.join(names)})").selectExpr(
        *(
            f"unhex({name}) {name}" if kind == "binary" else f"cast({name} as {kind}) {name}"
            for name, kind in zip(names, KEYS, strict=True)
        )
    )
    hashes = [f"hash({key})" for key in [*names, ", ".join(names), "k7, k3"]]
    return keys.selectExpr("*", *hashes, *(f"pmod({value}, 7)" for value in hashes))


def main(out: str, scale: str = "1") -> None:
    with capturing_session() as (spark, capture):
        for feature in ("timeType", "timestampNanosTypes", "geospatial"):
            spark.conf.set(f"spark.sql.{feature}.enabled", "true")
        tables = {name: typed_rows(spark, columns, count * int(scale)) for name, (columns, count) in TABLES.items()}
        for name, table in (tables | {"keys": hashed_keys(spark)}).items():
            Path(out, f"{name}.rows").write_bytes(capture(table))
            Path(out, f"{name}.fields").write_text(f"{len(table._jdf.columns())}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

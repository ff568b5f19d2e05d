"""Captures the bytes that Spark shuffles for a query.

Without compression, a shuffle file is a big-endian 32-bit size and an UnsafeRow for each row.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession


@contextmanager
def capturing_session() -> Iterator[tuple[SparkSession, Callable[[DataFrame], bytes]]]:
    """Gives a session and a function from a query with one partition to its shuffled rows."""
    with tempfile.TemporaryDirectory() as scratch:
        spark = (
            SparkSession.builder.master("local[1]")
            .config("spark.log.level", "ERROR")
            .config("spark.local.dir", scratch)
            .config("spark.sql.warehouse.dir", f"{scratch}/warehouse")
            .config("spark.shuffle.compress", "false")
            .config("spark.cleaner.referenceTracking", "false")
            .config("spark.sql.classic.shuffleDependency.fileCleanup.enabled", "false")
            .config("spark.sql.adaptive.enabled", "false")
            .config("spark.sql.files.maxPartitionBytes", "1g")
            .config("spark.sql.session.timeZone", "UTC")
            .getOrCreate()
        )

        def capture(query: DataFrame) -> bytes:
            # No sink or Python action accepts every type, so the plan is run directly.
            query.repartition(1)._jdf.queryExecution().toRdd().count()
            (data,) = Path(scratch).rglob("shuffle_*.data")
            rows = data.read_bytes()
            data.unlink()
            return rows

        try:
            yield spark, capture
        finally:
            spark.stop()


def save_table(capture: Callable[[DataFrame], bytes], table: DataFrame, key: str, stem: Path) -> None:
    """Writes the three files that `tools/dataset` describes."""
    stem.with_suffix(".rows").write_bytes(capture(table))
    stem.with_suffix(".fields").write_text(f"{len(table.columns)}\n")
    # A row of one int is five 32-bit words: size, two of null bits, the value, padding.
    words = memoryview(capture(table.selectExpr(f"hash(`{key}`)"))).cast("i")
    stem.with_suffix(".hashes").write_bytes(words[3::5].tobytes())

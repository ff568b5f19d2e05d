"""Checks that 16 tasks add at most a quarter of the default memory overhead, as they shuffle and as they join.

The heap is touched in full at the start, so any growth in resident size is native memory.
"""

import re
from pathlib import Path

from pyspark.sql import SparkSession

ALLOWED_MIB = 384 // 4


def resident_mib(process: Path, field: str) -> int:
    (kib,) = re.findall(rf"{field}:\s*(\d+)", (process / "status").read_text())
    return int(kib) // 1024


def peak_mib(spark: SparkSession, process: Path, cutdeck: bool, rows: int) -> int:
    spark.conf.set("spark.cutdeck.enabled", cutdeck)
    (process / "clear_refs").write_text("5")
    table = spark.range(0, rows, 1, 16).selectExpr("id", "xxhash64(id)", "xxhash64(id, 1)")
    # The join's sorts hold ten times the budget.
    for job in table.repartition(2000, "id"), table.join(table.toDF("id", "a", "b"), "id"):
        job.write.format("noop").mode("overwrite").save()
    return resident_mib(process, "VmHWM")


def main() -> None:
    spark = SparkSession.builder.getOrCreate()
    spark.conf.set("spark.sql.shuffle.partitions", 16)
    process = Path(f"/proc/{spark._jvm.ProcessHandle.current().pid()}")
    stock = peak_mib(spark, process, cutdeck=False, rows=12_000_000)
    ours = peak_mib(spark, process, cutdeck=True, rows=12_000_000)
    idle = resident_mib(process, "VmRSS")
    print(f"peak resident MiB: Spark {stock}, cutdeck {ours}; idle afterwards {idle}")
    if ours - stock > ALLOWED_MIB:
        raise SystemExit(f"the peak is more than {ALLOWED_MIB} MiB above Spark's")
    if idle - stock > ALLOWED_MIB // 2:
        raise SystemExit("an idle executor keeps its native memory")


if __name__ == "__main__":
    main()

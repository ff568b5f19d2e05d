"""Splits a Parquet file of any size by the hash of some columns, as Spark would."""

import argparse
from pathlib import Path

import cutdeck
import pyarrow as pa
import pyarrow.parquet as pq


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("out", type=Path, help="a new folder for the parts")
    parser.add_argument("partitions", type=int)
    parser.add_argument("key", nargs="+", help="the names of the key columns")
    arguments = parser.parse_args()

    # By default pyarrow keeps all of the file that it has read in memory.
    source = pq.ParquetFile(arguments.file, pre_buffer=False)
    batches = pa.RecordBatchReader.from_batches(source.schema_arrow, source.iter_batches())
    # Each batch becomes a row group.
    with cutdeck.shuffle(batches, by=arguments.key, partitions=arguments.partitions, batch_rows=100_000) as parts:
        arguments.out.mkdir(parents=True)
        for part in parts:
            with pq.ParquetWriter(arguments.out / f"part-{part.index:05}.parquet", source.schema_arrow) as file:
                for batch in pa.RecordBatchReader.from_stream(part):
                    file.write(batch)


if __name__ == "__main__":
    main()

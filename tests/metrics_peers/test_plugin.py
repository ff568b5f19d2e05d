"""Inside Spark, cutdeck's figures reach Spark's own sinks with no setting of their own."""

import csv
import subprocess
import tempfile
import unittest
from pathlib import Path

from hosts import HERE, ROOT


class InsideSpark(unittest.TestCase):
    def test_a_driver_and_an_executor_report(self):
        directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        jar = max(ROOT.glob("dist/cutdeck-spark-*.jar"), key=lambda path: path.stat().st_mtime)
        settings = {
            "spark.shuffle.manager": "org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager",
            "spark.local.dir": directory,
            "spark.metrics.namespace": "job",
            "spark.metrics.conf.*.sink.csv.class": "org.apache.spark.metrics.sink.CsvSink",
            "spark.metrics.conf.*.sink.csv.directory": directory,
            "spark.metrics.conf.*.sink.csv.period": 1,
        }
        command = [ROOT / "tools/pyspark", "4.3.0", "--master", "local-cluster[1,1,1024]", "--jars", jar]
        command += [f"--conf={key}={value}" for key, value in settings.items()]
        job = subprocess.run(
            [*command, HERE / "plugin_job.py", directory], cwd=directory, capture_output=True, text=True
        )
        self.assertEqual(job.returncode, 0, job.stderr)

        def last(name, column="count"):
            rows = csv.DictReader((directory / f"job.{name}.csv").read_text().splitlines())
            return float(list(rows)[-1][column])

        self.assertEqual(last("driver.cutdeck.shuffles.native"), 2)
        self.assertEqual(last("driver.cutdeck.shuffles.fallenBack.disabled"), 1)
        self.assertEqual(last("driver.cutdeck.shuffles.fallenBack.serializer"), 0)
        self.assertEqual(last("0.cutdeck.shuffle.write.recordsStored"), 20_000)
        self.assertEqual(last("0.cutdeck.shuffle.read.records"), 20_000)
        self.assertEqual(last("0.executor.shuffleRecordsWritten"), 30_000)
        self.assertEqual(last("0.cutdeck.shuffle.memory.reserved", "value"), 0)
        self.assertEqual(last("0.cutdeck.shuffle.write.skewPercent"), 4)
        self.assertTrue(100 <= last("0.cutdeck.shuffle.write.skewPercent", "p50") < 150)

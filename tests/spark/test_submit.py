"""Whole applications, as spark-submit starts and ends them."""

import os
import subprocess
import unittest

from harness import HELPERS, HOME, MANAGER, PLUGIN, SHORT_LIVED_JVM, VERSION

KRYO = "spark.serializer=org.apache.spark.serializer.KryoSerializer"


def submit(*options):
    command = [HOME / "bin/spark-submit", "--master", "local[2]", "--driver-java-options", SHORT_LIVED_JVM]
    command += [f"--conf={setting}" for setting in (f"spark.shuffle.manager={MANAGER}", "spark.ui.enabled=false", KRYO)]
    command += [*options, "--class", "cutdeck.test.Application", HELPERS]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


class Submit(unittest.TestCase):
    def assert_ran(self, job, native_shuffles):
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertEqual(job.stdout.splitlines()[-2:], [str(list(range(100))), str(native_shuffles)])

    def test_the_jvm_exits_though_spark_was_not_stopped(self):
        sink = "--conf=spark.metrics.conf.*.sink.slf4j.class=org.apache.spark.metrics.sink.Slf4jSink"
        for _ in range(int(os.environ.get("EXITS", "1"))):
            self.assert_ran(submit("--jars" if VERSION >= (4, 0) else "--driver-class-path", PLUGIN, sink), 1)
        self.assertEqual(list(HOME.glob("hs_err*")), [])

    def test_one_warning_says_that_it_is_on(self):
        job = submit("--driver-class-path", PLUGIN)
        self.assert_ran(job, 1)
        lines = [line for line in job.stderr.splitlines() if "cutdeck" in line]
        self.assertEqual(len(lines), 1, lines)
        self.assertRegex(lines[0], r"WARN .* cutdeck [\d.]+ is on")

    def assert_fell_back(self, job, cause):
        self.assert_ran(job, 0)
        warnings = [line for line in job.stderr.splitlines() if "cutdeck is off" in line]
        self.assertEqual(len(warnings), 1)
        self.assertIn(cause, warnings[0])

    def test_a_driver_without_the_library_warns_once_and_runs_sparks_code(self):
        job = submit("--driver-class-path", PLUGIN, "--conf=spark.cutdeck.library.path=missing.so")
        self.assert_fell_back(job, "missing.so")

    def test_an_unknown_spark_version_warns_once_and_runs_sparks_code(self):
        # Spark reads its version from the first such file on the class path.
        newer = HOME / "newer"
        newer.mkdir()
        (newer / "spark-version-info.properties").write_text("version=4.30.0\n")
        self.assert_fell_back(submit("--driver-class-path", f"{newer}:{PLUGIN}"), "Spark 4.30.0")

    def test_a_bad_option_stops_the_driver(self):
        job = submit("--driver-class-path", PLUGIN, "--conf=spark.cutdeck.codec=nine")
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("spark.cutdeck.codec", job.stderr)

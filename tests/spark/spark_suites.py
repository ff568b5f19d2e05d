"""Spark's own suites, from its published test jars."""

import os
import re
import subprocess
import sys
import unittest

from harness import HERE, HOME, MANAGER, PLUGIN, SHORT_LIVED_JVM, VERSION, tool

ADAPTIVE = "org.apache.spark.sql.execution.adaptive.AdaptiveQueryExecSuite"
SORTING = {
    "execution.SortSuite": 239,
    "JoinSuite": 53,
    "DataFrameJoinSuite": 24,
    "execution.joins.InnerJoinSuite": 75,
    "execution.joins.OuterJoinSuite": 84,
    "execution.joins.ExistenceJoinSuite": 117,
    "DataFrameWindowFunctionsSuite": 44,
    "DataFrameWindowFramesSuite": 25,
    "execution.SQLWindowFunctionSuite": 12,
}


class SparkSuites(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        jars = tool("tests/spark/suite-jars", os.environ["SPARK_VERSION"], "2.13" if VERSION >= (4, 0) else "2.12")
        cls.path = f"{HOME}/classes:{HOME}/jars/*:{jars}:{PLUGIN}"
        source = HERE / "suites/CutdeckShuffleSuite.java"
        subprocess.run(["javac", "-proc:none", "-cp", cls.path, "-d", HOME / "classes", source], check=True)

    def assert_passes(self, suite, least_tests, least_shuffles, least_sorts=0):
        settings = {"spark.shuffle.manager": MANAGER, "spark.executor.extraJavaOptions": SHORT_LIVED_JVM}
        settings |= {"spark.ui.enabled": "false", "spark.unsafe.exceptionOnMemoryLeak": "true"}
        log = HOME / "suite.log"
        options = f"{SHORT_LIVED_JVM} -Xss4m -Dspark.testing=true -Dspark.test.home={HOME} -Dsuite.log={log}"
        options += f" -Dlog4j2.configurationFile={HERE}/suites/log4j2.properties"
        command = [HOME / "bin/spark-submit", "--driver-memory", "3g", "--driver-java-options", options]
        command += [f"--conf={key}={value}" for key, value in settings.items()]
        command += ["--class", "org.scalatest.tools.Runner", "spark-internal", "-oW", "-s", suite]
        environment = os.environ | {"SPARK_DIST_CLASSPATH": self.path}
        report = HOME / "report.txt"
        with report.open("w") as output:
            subprocess.run(command, env=environment, stdout=output, stderr=output)
        text = report.read_text()

        failed = set(re.findall(r"^- (.*) \*\*\* FAILED \*\*\*", text, re.MULTILINE))
        self.assertEqual(failed, set(), text)
        self.assertIn("aborted 0", text)
        passed = int(re.search(r"Tests: succeeded (\d+)", text)[1])
        print(f"{suite}: {passed} passed", file=sys.stderr)
        self.assertGreaterEqual(passed, least_tests)
        self.assertGreaterEqual(log.read_text().count("goes through cutdeck"), least_shuffles)
        self.assertGreaterEqual(log.read_text().count("A sort is native"), least_sorts)

    def test_shuffle_suite(self):
        self.assert_passes("cutdeck.test.CutdeckShuffleSuite", 21, 1)

    def test_adaptive_query_exec_suite(self):
        self.assert_passes(ADAPTIVE, 88, 700)

    def test_the_suites_of_sorts_joins_and_windows(self):
        for suite, least_tests in SORTING.items():
            with self.subTest(suite):
                self.assert_passes(f"org.apache.spark.sql.{suite}", least_tests, 1, least_sorts=1)

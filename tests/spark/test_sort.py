"""Native sorts give stock Spark's order, in SQL and in RDDs."""

import hashlib
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import VERSION, SparkCase, expected, final_plan, numbers, summary, total
from schemas import FEATURES, KEY_TYPES, TYPES, Schema

SEEDS = int(os.environ.get("SEEDS", "4"))
DIRECTIONS = ("ASC NULLS FIRST", "ASC NULLS LAST", "DESC NULLS FIRST", "DESC NULLS LAST")
SETTINGS = FEATURES | {"spark.serializer": "org.apache.spark.serializer.KryoSerializer"}
SUMS = [sum(range(key, 5000, 100)) for key in range(100)]


def digest(number):
    return hashlib.md5(str(number).encode()).hexdigest()


class Sorts(SparkCase):
    settings = SETTINGS

    def assert_same_order(self, query, native_sorts=1):
        """Every row has the same bytes and the same place."""
        results = []
        for mode, sorts in (self.spark.native(), native_sorts), (self.spark.stock(), 0):
            with mode:
                frame = self.session.sql(query)
                results.append(self.spark.jvm.cutdeck.test.Jobs.orderedRows(frame._jdf.queryExecution().toRdd()))
                self.assertEqual(final_plan(frame).count("CutdeckSort"), sorts, final_plan(frame))
        self.assertTrue(results[0] and results[0] == results[1], f"the order differs for {query}")

    def view(self, rows, columns):
        self.session.range(0, rows, 1, 2).selectExpr("id", *columns).createOrReplaceTempView("t")

    def test_every_atomic_type_as_a_key(self):
        schema = Schema("keys")
        self.view(2000, schema.columns(KEY_TYPES, depth=0))
        self.session.table("t").cache().count()
        for index, kind in enumerate(KEY_TYPES):
            keys = f"c{index} {DIRECTIONS[index % 4]}, id DESC"
            with self.subTest(kind):
                self.assert_same_order(f"SELECT /*+ REPARTITION(1) */ id, c{index} FROM t SORT BY {keys}")

    def test_random_keys_with_ties_in_order_of_arrival(self):
        for seed in range(SEEDS):
            schema = Schema(f"order {seed}")
            pick = schema.random.choice
            keys = schema.random.sample(KEY_TYPES, pick([2, 3, 6]))
            payload = [f"{schema.value(kind, 'id', 1)} p{n}" for n, kind in enumerate(schema.random.sample(TYPES, 2))]
            self.view(pick([2, 300, 20_000]), schema.columns(keys, depth=0) + payload)
            order = ", ".join(f"c{index} {pick(DIRECTIONS)}" for index in range(len(keys)))
            with self.subTest(seed=seed):
                self.assert_same_order(f"SELECT /*+ REPARTITION(2, id) */ * FROM t SORT BY {order}")

    def test_extremes_long_strings_and_computed_keys(self):
        reals = "double('NaN'), -double('NaN'), -0.0D, 0.0D, double('inf'), double('-inf'), 4.9e-324D, null"
        columns = [f"array({reals})[int(id % 8)] d", f"float(array({reals})[int(id / 8 % 8)]) f"]
        columns += ["concat(repeat('x', int(id % 3 * 3000)), repeat(char(0), int(id % 4)), left(md5(string(id)), 1)) s"]
        columns += ["array(9223372036854775807L, -9223372036854775808L, 0L, null)[int(id % 4)] l"]
        self.view(3000, columns)
        for keys in "d, f DESC", "s DESC, l", "l NULLS LAST, id % 7 DESC, lower(s)", "d, d DESC, l":
            self.assert_same_order(f"SELECT /*+ REPARTITION(2, id) */ * FROM t SORT BY {keys}")

    def test_other_keys_stay_with_spark(self):
        self.view(100, ["md5(string(id)) s"])
        for key in "array(s)", "struct(s)", *(["collate(s, 'UNICODE')"] if VERSION >= (4, 0) else []):
            self.assert_same_order(f"SELECT /*+ REPARTITION(2, id) */ * FROM t SORT BY id % 2, {key}", native_sorts=0)

    def test_a_later_key_that_spark_would_not_compute_raises_no_error(self):
        self.view(100, [])
        with self.spark.sql_settings({"spark.sql.ansi.enabled": "true"}):
            self.assert_same_order("SELECT /*+ REPARTITION(2, id) */ * FROM t SORT BY id, 1 / id", native_sorts=0)
            self.assert_same_order("SELECT /*+ COALESCE(1) */ * FROM (SELECT * FROM t ORDER BY id % 3, 1 / (id + 1))")

    def test_a_key_with_a_subquery_of_a_cached_table(self):
        self.view(100, [])
        self.session.table("t").cache().count()
        self.assert_same_order(
            "SELECT /*+ REPARTITION(2, id) */ * FROM t SORT BY abs(id - (SELECT avg(id) FROM t)), id"
        )

    def test_coalesced_and_split_partitions_of_a_skewed_join(self):
        self.view(20_000, ["if(id % 10 = 0, id, 1) k", "md5(string(id)) s"])
        limits = ("skewJoin.skewedPartitionThresholdInBytes", "advisoryPartitionSizeInBytes")
        adaptive = {f"spark.sql.adaptive.{limit}": "100k" for limit in limits}
        with self.spark.sql_settings(
            adaptive | {"spark.sql.adaptive.enabled": True, "spark.sql.shuffle.partitions": 20}
        ):
            frame = self.session.sql("SELECT t.*, u.s FROM t JOIN (SELECT id, s FROM t) u ON t.k = u.id")
            rows = frame.collect()
        self.assertRegex(
            final_plan(frame), r"skew=true.*\s+:- CutdeckSort.*\s+: +\+- AQEShuffleRead coalesced and skewed"
        )
        wanted = [(n, key, digest(n), digest(key)) for n in range(20_000) for key in [1 if n % 10 else n]]
        self.assertEqual(sorted(map(tuple, rows)), wanted)

    def test_joins_windows_and_sort_aggregates(self):
        self.view(20_000, ["nullif(id % 700, 3) k", "md5(string(id % 900)) s"])
        for query, sorts in (
            ("SELECT * FROM t a FULL JOIN (SELECT id k FROM range(500, 900, 1, 2)) b ON a.k = b.k SORT BY 1, 4", 3),
            # The join stops reading its left side early.
            ("SELECT * FROM t a LEFT SEMI JOIN range(0, 5, 1, 2) b ON a.id = b.id", 2),
            ("SELECT *, lag(id) OVER (PARTITION BY s ORDER BY k DESC, id) FROM t", 1),
            ("SELECT k, max(s) FROM t GROUP BY k", 2),
            # Range bounds are sampled anew for each run.
            ("SELECT /*+ COALESCE(1) */ * FROM (SELECT * FROM t ORDER BY s, id DESC)", 1),
        ):
            with self.subTest(query):
                self.assert_same_order(query, sorts)

    def test_a_partitioned_write_is_sorted_natively(self):
        folder = self.enterContext(TemporaryDirectory())
        with self.spark.native():
            rows = numbers(self.session, 3000).selectExpr("*", "id % 3 part").repartition(2, "id")
            rows.write.partitionBy("part").parquet(folder, mode="overwrite")
        self.spark.tasks()
        write = self.session._jsparkSession.sharedState().statusStore().executionsList().last()
        self.assertIn("CutdeckSort", write.physicalPlanDescription())
        self.assertEqual(len(list(Path(folder).rglob("*.parquet"))), 6)
        self.assertEqual(summary(self.session.read.parquet(folder)), expected(3000))

    def test_the_plan_has_sparks_sort_metrics(self):
        frame = numbers(self.session, 50_000).repartition(2, "id").sortWithinPartitions("text")
        self.assertEqual(len(frame.collect()), 50_000)
        sort = frame._jdf.queryExecution().executedPlan()
        self.assertEqual(sort.nodeName(), "CutdeckSort")
        self.assertIn("sortOrder", json.loads(sort.toJSON())[0])
        self.assertGreater(min(sort.longMetric(name).value() for name in ("sortTime", "peakMemory")), 0)
        tasks = self.spark.tasks()
        self.assertEqual((total(tasks, "recordsRead"), total(tasks, "diskSpilled")), (50_000, 0))

    def test_rdds_in_natural_order(self):
        def sorts_natively(*arguments):
            with self.spark.native():
                return self.spark.jvm.cutdeck.test.PairOrder.check(self.spark.context._jsc, *arguments)

        for index, kind in enumerate(("byte", "short", "int", "long", "float", "double", "string")):
            self.assertTrue(sorts_natively(kind, "", index % 2 == 0), kind)
        doubles = "DeprecatedDoubleOrdering" if VERSION >= (4, 0) else "Double"
        for kind, ordering, ascending in (
            ("long", "Long", True),
            ("string", "String", False),
            ("double", doubles, False),
        ):
            self.assertTrue(sorts_natively(kind, f"scala.math.Ordering${ordering}$", ascending), kind)
        self.assertFalse(sorts_natively("big", "", True))

    def test_reduce_by_key(self):
        with self.spark.native():
            self.assertEqual(self.spark.pairs("reduce", 5000), SUMS)
        self.assertEqual(total(self.spark.tasks(), "recordsWritten"), 200)


class SortsUnderPressure(SparkCase):
    settings = SETTINGS | {
        "spark.cutdeck.memory.budget": "16m",
        "spark.io.encryption.enabled": True,
        "spark.shuffle.spill.numElementsForceSpillThreshold": 100_000,
    }

    def test_a_join_of_ten_times_the_memory(self):
        left = numbers(self.session, 1_000_000).selectExpr("id", "text", "repeat(text, 3) padding")
        joined = left.join(numbers(self.session, 1_000_000).toDF("other", "text"), "text")
        frame = joined.selectExpr("count(*)", "count_if(id = other and padding = repeat(text, 3))")
        self.assertEqual(tuple(frame.collect()[0]), (1_000_000, 1_000_000))
        self.assertEqual(final_plan(frame).count("CutdeckSort"), 2)
        self.assertGreater(total(self.spark.tasks(), "diskSpilled"), 0)
        self.assertEqual(self.spark.plugin.nativeManager().memoryReserved(), 0)


class Combining(SparkCase):
    settings = SETTINGS | {"spark.shuffle.spill.numElementsForceSpillThreshold": 700}

    def test_a_map_that_fills_hands_on_parts_for_the_reader_to_merge(self):
        with self.spark.native():
            self.assertEqual(self.spark.pairs("reduce", 5000), SUMS)
        self.assertEqual(total(self.spark.tasks(), "recordsWritten"), 800)

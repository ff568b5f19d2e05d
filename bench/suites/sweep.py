"""Each feature through each interface, and many kinds of input, against Spark's own shuffle."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from runner.batch_shuffler import BatchShuffler, arrow_command
from runner.harness import Harness
from runner.measure import Contender
from runner.paths import ROOT, built
from runner.shuffle import VARIABLE, Shuffle, Table
from runner.shuffler import Shuffler
from runner.systems import SPARK, WRAPPER, host_command, jar, spark_command, spark_memory
from suites.scale import EVEN, ONE_LARGE, SPILL_RECORDS

MIB = 2**20
C, CPP, RUST, JAVA, PLUGIN = "cutdeck", "cutdeck-cpp", "cutdeck-rust", "cutdeck-java", "cutdeck-spark"
# The plugin has no partitioners, batches or callbacks of its own, and leaves combining to Spark.
LIBRARIES = (C, CPP, RUST, JAVA)

table = partial(Table, dataset="sweep")
EVENTS = table("events")
PAGES = table("pages", key=VARIABLE, value=8)
TRADES = table("trades", key=8, value=24)
SALES = table("sales", key=8, value=8)
# The harnesses add up the last eight bytes of each value.
LONG_KEYS = replace(EVEN, key=92, value=8)


@dataclass(frozen=True)
class Case:
    """`options` go to every system, and `ours` to cutdeck alone. `small` is the records of the case's small twin."""

    shuffle: Shuffle
    systems: tuple[str, ...] = (*LIBRARIES, PLUGIN)
    options: Mapping[str, object] = field(default_factory=dict)
    ours: Mapping[str, object] = field(default_factory=dict)
    memory: int | None = None
    encrypted: bool = False
    portable: bool = False
    arrow: bool = False
    small: int | None = 2000


def rows(name: str, *, small: int | None = 2000, portable: bool = False) -> Case:
    return Case(Shuffle(table(name), 200), (C,) if portable else (C, PLUGIN), small=small, portable=portable)


def batches(name: str, *, small: int | None = None) -> Case:
    return Case(Shuffle(table(name), 200, partitioner="hash", batch=8192), (C,), arrow=True, small=small)


def codec(name: str) -> Case:
    return Case(Shuffle(EVENTS, 200), ours={"spark.cutdeck.codec": name}, small=None)


INPUTS = {
    "500-columns": "columns",
    "nulls": "nulls",
    "doubles": "doubles",
    "uuids": "identifiers",
    "urls": "urls",
    "json": "payloads",
    "non-latin": "posts",
    "nested": "nested",
    "1mb-values": "files",
    "hot-key": "hot",
}
SMALL = {"500-columns": 50, "1mb-values": 2}
CASES = {
    "rows": Case(Shuffle(EVENTS, 200)),
    "bytes": Case(Shuffle(table("sessions", key=16), 200)),
    "fixed": Case(Shuffle(TRADES, 200)),
    "arrow": replace(batches("events", small=2000), systems=(C, CPP)),
    "serialized-writer": Case(Shuffle(EVENTS, 2000), small=None),
    "sort-writer": Case(Shuffle(EVENTS, 2000, relocatable=False), LIBRARIES, small=None),
    "hash": Case(Shuffle(EVENTS, 200, partitioner="hash"), LIBRARIES),
    "range": Case(Shuffle(EVENTS, 200, partitioner="range"), LIBRARIES),
    "round-robin": Case(Shuffle(EVENTS, 200, partitioner="round-robin"), LIBRARIES),
    "sort-fixed": Case(Shuffle(TRADES, 16, maps=4, operation="sort", first=500_000)),
    "sort-urls": Case(Shuffle(PAGES, 16, maps=4, operation="sort", partitioner="range"), small=None),
    "count": Case(Shuffle(table("visits", key=VARIABLE, value=0), 16, maps=4, operation="count"), LIBRARIES),
    "sum": Case(Shuffle(SALES, 16, maps=4, operation="sum", first=1_000_000), LIBRARIES),
    "sum-hot-key": Case(Shuffle(replace(SALES, name="hot_sales"), 16, maps=4, operation="sum"), (C,), small=None),
    "host-ordering": Case(Shuffle(PAGES, 16, maps=4, operation="sort", callbacks=True, first=200_000), LIBRARIES),
    "host-ranges": Case(
        Shuffle(PAGES, 200, operation="sort", partitioner="range", callbacks=True, first=200_000), LIBRARIES, small=None
    ),
    "host-aggregator": Case(Shuffle(SALES, 16, maps=4, operation="sum", callbacks=True, first=1_000_000), LIBRARIES),
    "spill-writer": Case(Shuffle(EVENTS, 1000), memory=8 * MIB, small=None),
    "spill-sort": Case(Shuffle(PAGES, 1, operation="sort"), memory=16 * MIB, small=None),
    "spill-combine": Case(Shuffle(SALES, 16, operation="sum", first=1_000_000), LIBRARIES, memory=8 * MIB, small=None),
    "one-large-record": Case(
        Shuffle(ONE_LARGE, 1, operation="sort", first=1_000_000), (C,), memory=32 * MIB, small=None
    ),
    "many-spills": Case(Shuffle(EVEN, 5000, first=400_000), (C,), options={SPILL_RECORDS: 400}, small=None),
    "range-bounds": Case(
        Shuffle(LONG_KEYS, 100_000, maps=32, threads=32, partitioner="range", first=200_000),
        (C,),
        memory=256 * MIB,
        small=None,
    ),
    **{f"codec-{name}": codec(name) for name in ("columnar-zstd", "lz4", "zstd")},
    "codec-none": Case(Shuffle(EVENTS, 200), options={"spark.shuffle.compress": "false"}, small=None),
    "encryption": Case(Shuffle(EVENTS, 200), encrypted=True),
    "1-partition": Case(Shuffle(EVENTS, 1), small=None),
    "100000-partitions": Case(Shuffle(EVENTS, 100_000, first=100_000), (C, JAVA, PLUGIN), small=None),
    "batches-of-one": Case(Shuffle(EVENTS, 200, batch=1), LIBRARIES),
    "tiny-maps": Case(Shuffle(EVENTS, 200, maps=2000, first=20_000), (C, JAVA, PLUGIN), small=None),
    **{case: rows(name, small=SMALL.get(case, 2000)) for case, name in INPUTS.items()},
    **{f"arrow-{case}": batches(name) for case, name in INPUTS.items()},
    "arrow-batches-of-one": Case(
        Shuffle(EVENTS, 200, partitioner="hash", batch=1, first=20_000), (C,), arrow=True, small=None
    ),
    "no-avx2-rows": rows("events", portable=True),
    **{f"no-avx2-{case}": rows(INPUTS[case], small=None, portable=True) for case in ("nulls", "doubles", "json")},
}


def small_twin(case: Case) -> Case:
    return replace(case, shuffle=replace(case.shuffle, first=case.small, partitions=16, maps=1, repeat=20))


def cpp_command() -> list[Path]:
    return [built("target/bench/cpp_host")]


def rust_command() -> list[Path]:
    built("rust-host")
    return [ROOT / "target/release/rust-host"]


def portable_command() -> list[str | Path]:
    return ["env", "CUTDECK_NO_AVX2=1", *host_command()]


def plugin_command() -> list[str | Path]:
    return spark_command(jar("cutdeck-spark"))


KEPT = {JAVA: WRAPPER, PLUGIN: Harness(plugin_command, keep_warm=True)}
COMMANDS = {C: host_command, CPP: cpp_command, RUST: rust_command}


def spark_options(case: Case) -> dict[str, object]:
    memory = spark_memory(case.memory) if case.memory else {}
    return {**case.options, **memory, "spark.io.encryption.enabled": str(case.encrypted).lower()}


def through(system: str, name: str, case: Case) -> Contender:
    if case.arrow:
        function = "shuffle_in_c" if system == C else "shuffle_in_cpp"
        return BatchShuffler(name, system, partial(arrow_command, function), case.shuffle)
    options = {**case.options, **case.ours, "spark.cutdeck.threads": 0}
    if case.memory:
        options["spark.cutdeck.memory.budget"] = case.memory
    if system == PLUGIN:
        options |= spark_options(case)
        options["spark.shuffle.manager"] = "org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager"
    elif case.encrypted:
        options["spark.cutdeck.encryption.key"] = bytes(range(16)).hex()
    harness = KEPT.get(system) or Harness(portable_command if case.portable else COMMANDS[system], keep_warm=False)
    return Shuffler(name, system, harness, case.shuffle, options)


def contenders() -> Iterator[Contender]:
    small = {f"small-{name}": small_twin(case) for name, case in CASES.items() if case.small}
    for name, case in (CASES | small).items():
        yield from (through(system, name, case) for system in case.systems)
        yield Shuffler(name, "spark-lz4", SPARK["lz4"], case.shuffle, spark_options(case))

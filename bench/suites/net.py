"""One gigabyte of blocks, from a server's process to a reader's, on loopback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.harness import Harness
from runner.measure import BenchError, Contender, Sample
from runner.paths import ROOT, built, tool
from runner.systems import SPARK_VERSION

# Records have 1,000 bytes.
LARGE = {"maps": 8, "partitions": 8, "block_records": 15_625}
SMALL = {"maps": 1000, "partitions": 200, "block_records": 5}


def host_command() -> list[Path]:
    built("library")
    return [built("target/bench/net"), ROOT / "target/release/libcutdeck.so"]


def netty_command() -> list[str]:
    jars = tool("spark-home", SPARK_VERSION) / "jars/*"
    class_path = f"{built('target/bench/harness.jar')}:{ROOT}/bench/jvm:{jars}"
    opened = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.nio", "sun.nio.ch")]
    options = ["-Xmx2g", "-XX:+UseParallelGC", "-Dio.netty.tryReflectionSetAccessible=true"]
    return ["java", *options, *opened, "-cp", class_path, "cutdeck.bench.NettyHarness"]


class Transfer(Contender):
    """The C host. Its `transport` is `blocks`, `merged` or `plain`."""

    def __init__(self, case: str, system: str, shape: dict[str, int], transport: str) -> None:
        super().__init__(case, system)
        self.settings: dict[str, object] = {**shape, "transport": transport}
        self.host = self.reader = Harness(host_command, keep_warm=False)

    def prepare(self) -> None:
        self.host.command()
        self.reader.command()

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        self.settings["directory"] = directory
        try:
            reply = self.host.ask("load", self.settings)
            self.settings["bytes"] = reply["bytes"]
            merged = self.settings["transport"] == "merged"
            if int(reply["merged"]) != (self.settings["partitions"] if merged else 0):
                raise BenchError(f"{reply['merged']} partitions were merged")
            if self.case == "merged":
                print(f"{self.system} wrote its maps in {reply['writing']} s", file=sys.stderr)
            yield
        finally:
            self.host.unload()

    def check(self) -> None:
        self.transfer("check")

    def run(self) -> Sample:
        return self.transfer("run")

    def transfer(self, verb: str) -> Sample:
        reply = self.reader.ask(verb)
        if reply["bytes"] != self.settings["bytes"]:
            raise BenchError(f"{self.system} moved {reply['bytes']} bytes, which is not all")
        return Sample(float(reply["seconds"]), int(reply["bytes"]))


class Netty(Transfer):
    """Spark's server and client, on the files that the C host writes."""

    def __init__(self, case: str, shape: dict[str, int]) -> None:
        super().__init__(case, "spark-netty", shape, "plain")
        self.server = Harness(netty_command, keep_warm=False)
        self.reader = Harness(netty_command, keep_warm=False)

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        with super().loaded(directory):
            try:
                self.reader.ask("load", {**self.settings, **self.server.ask("serve")})
                yield
            finally:
                self.reader.unload()
                self.server.unload()


def contenders() -> Iterator[Contender]:
    for case, shape in (("large", LARGE), ("small", SMALL)):
        yield Transfer(case, "cutdeck", shape, "blocks")
        yield Netty(case, shape)
        yield Transfer(case, "limit", shape, "plain")
    yield Transfer("merged", "cutdeck", SMALL, "merged")
    yield Transfer("merged", "unmerged", SMALL, "blocks")
    yield Transfer("merged", "limit", SMALL, "plain")

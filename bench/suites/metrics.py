"""What metrics cost: a counter's increment beside Dropwizard's, and a shuffle with every sink on."""

import socket
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.harness import Harness
from runner.measure import BenchError, Contender, Sample
from runner.paths import ROOT, built, tool
from runner.shuffle import Shuffle
from runner.shuffler import Shuffler
from runner.systems import SPARK_VERSION, cutdeck, host_command
from suites.engine import SHUFFLES

INCREMENTS = 10_000_000
LOOPBACK = "127.0.0.1"
SINKS = "spark.metrics.conf.*.sink"


class Counting(Contender):
    """Each thread adds to the same counter INCREMENTS times."""

    def __init__(self, system: str, harness: Harness, threads: int) -> None:
        super().__init__(f"counter-{threads}", system)
        self._harness = harness
        self._threads = threads

    def prepare(self) -> None:
        self._harness.command()

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        yield
        self._harness.unload()

    def check(self) -> None:
        self.run()

    def run(self) -> Sample:
        reply = self._harness.ask("run", {"threads": self._threads, "increments": INCREMENTS})
        if int(reply["count"]) != self._threads * INCREMENTS:
            raise BenchError(f"{self.system} on {self.case} counted {reply['count']}")
        return Sample(float(reply["seconds"]), stored=0)


class EverySink(Shuffler):
    """Every sink reports, and both servlets are asked, each second: ten times the default rate."""

    def __init__(self, case: str, shuffle: Shuffle) -> None:
        self._settings: dict[str, object] = {"spark.cutdeck.threads": 0, "metrics": 1}
        super().__init__(case, "every-sink", Harness(host_command, keep_warm=False), shuffle, self._settings)

    @contextmanager
    def loaded(self, directory: Path) -> Iterator[None]:
        with socket.create_server((LOOPBACK, 0)) as unused:
            port = unused.getsockname()[1]
        with socket.create_server((LOOPBACK, 0)) as graphite, socket.socket(type=socket.SOCK_DGRAM) as statsd:
            statsd.bind((LOOPBACK, 0))
            for name in ("Console", "Csv", "Slf4j", "Graphite", "Statsd"):
                self._settings[f"{SINKS}.{name}.class"] = f"org.apache.spark.metrics.sink.{name}Sink"
                self._settings[f"{SINKS}.{name}.period"] = 1
            self._settings |= {
                f"{SINKS}.Csv.directory": directory / "csv",
                f"{SINKS}.Graphite.host": LOOPBACK,
                f"{SINKS}.Graphite.port": graphite.getsockname()[1],
                f"{SINKS}.Statsd.port": statsd.getsockname()[1],
                f"{SINKS}.prometheusServlet.class": "org.apache.spark.metrics.sink.PrometheusServlet",
                "spark.cutdeck.metrics.address": port,
            }
            with super().loaded(directory), watching(graphite, port):
                start = time.monotonic()
                yield
                # Whole runs vary by more than the sinks cost, so their threads are also measured alone.
                busy = self._harness.thread_seconds("cutdeck-sink", "cutdeck-metrics")
                print(f"{self.case}: the sinks used {busy / (time.monotonic() - start):.2%} of a core", file=sys.stderr)
        if not any(directory.glob("csv/*shuffleBytesWritten.csv")):
            raise BenchError(f"the sinks of {self.case} did not report")


@contextmanager
def watching(graphite: socket.socket, port: int) -> Iterator[None]:
    """Each second, takes Graphite's report and asks both servlets."""
    done = threading.Event()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    graphite.setblocking(False)

    def watch() -> None:
        while not done.wait(1):
            with suppress(BlockingIOError), graphite.accept()[0] as report:
                while report.recv(1 << 16):
                    pass
            for page in ("json", "prometheus"):
                with direct.open(f"http://{LOOPBACK}:{port}/metrics/{page}") as response:
                    response.read()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def counter_command() -> list[Path]:
    built("library")
    return [built("target/bench/counter"), ROOT / "target/release/libcutdeck.so"]


def dropwizard_command() -> list[str]:
    class_path = f"{built('target/bench/harness.jar')}:{tool('spark-home', SPARK_VERSION)}/jars/*"
    return ["java", "-cp", class_path, "cutdeck.bench.CounterHarness"]


def contenders() -> Iterator[Contender]:
    for threads in (1, 2):
        yield Counting("cutdeck", Harness(counter_command, keep_warm=False), threads)
        yield Counting("dropwizard", Harness(dropwizard_command, keep_warm=False), threads)
    for case in ("narrow-200", "text-200", "busy"):
        yield cutdeck(case, SHUFFLES[case])
        yield EverySink(case, SHUFFLES[case])

"""For one metrics.properties, real Spark and cutdeck give the same output in every sink.

The `demo` source is compared to the last digit, but for rates and times of day, which depend on
the clock. The `executor` source is compared without its values.
"""

import json
import re
import socket
import tempfile
import unittest
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from hosts import CUTDECK, HERE, get, running, tool

PROPERTIES = """
*.sink.console.class=org.apache.spark.metrics.sink.ConsoleSink
*.sink.csv.class=org.apache.spark.metrics.sink.CsvSink
*.sink.csv.directory=csv
*.sink.slf4j.class=org.apache.spark.metrics.sink.Slf4jSink
*.sink.graphite.class=org.apache.spark.metrics.sink.GraphiteSink
*.sink.graphite.host=127.0.0.1
*.sink.graphite.port={graphite}
*.sink.graphite.prefix=for.all
driver.sink.graphite.prefix=for.driver
*.sink.statsd.class=org.apache.spark.metrics.sink.StatsdSink
*.sink.statsd.port={statsd}
*.sink.statsd.regex=[.](demo|executor)[.]
*.sink.servlet.sample=true
*.sink.prometheusServlet.class=org.apache.spark.metrics.sink.PrometheusServlet
*.sink.prometheusServlet.path=/metrics/prometheus
""" + "".join(f"*.sink.{name}.unit=hours\n" for name in ["console", "csv", "slf4j", "graphite", "statsd"])
OPTIONS = [
    "spark.metrics.conf=../metrics.properties",
    "spark.metrics.namespace=${spark.app.name}",
    "spark.app.name=demo app",
]
NUMBER = r"(?<![\w.])-?\d[\d.E-]*"


def spark_command():
    return [
        *("env", "SPARK_LOCAL_IP=127.0.0.1", "java", "-XX:TieredStopAtLevel=1"),
        *("-Duser.language=en", "-Duser.country=US"),
        f"-Dlog4j2.configurationFile={HERE}/log4j2.properties",
        *("-cp", f"{tool('spark-home', '4.3.0')}/jars/*", HERE / "SparkSide.java"),
        "spark.local.dir=shuffle",
    ]


def waiting(receive):
    """Everything that a socket holds. The hosts have ended by now, so there will be no more."""
    messages = []
    with suppress(BlockingIOError):
        while True:
            messages.append(receive())
    return messages


def first_connection(listener):
    def read():
        connection, _ = listener.accept()
        with connection, connection.makefile() as text:
            return text.read()

    return waiting(read)[0]


def observe(command, directory, graphite, statsd):
    """Runs a host. Gives, for each sink, the records of its first report."""
    (directory / "csv").mkdir(parents=True)
    with running([*command, *OPTIONS], directory) as port:
        json_type, page = get(port, "/metrics/json/")
        prometheus_type, prometheus = get(port, "/metrics/prometheus/")
    document = json.loads(page, parse_float=str)
    console = (directory / "stdout").read_text().split("\n\n\n")[0]
    return {
        "types": [json_type, prometheus_type, document.pop("version"), *document],
        "json": [
            f"{section} {name} {json.dumps(fields)}"
            for section, metrics in document.items()
            for name, fields in metrics.items()
        ],
        "prometheus": prometheus.splitlines(),
        "console": re.split(r"\n(?=\S)", console),
        "csv": [f"{path.name} {columns(path)}" for path in sorted(directory.glob("csv/*"))],
        "slf4j": (directory / "stderr").read_text().splitlines(),
        "graphite": [re.sub(r" \d{10}$", " TIME", x) for x in first_connection(graphite).split("\n")],
        "statsd": waiting(lambda: statsd.recv(4096).decode()),
    }


def columns(path):
    titles, cells = (line.split(",") for line in path.read_text().splitlines()[:2])
    return re.sub(r"^t=\d{10} ", "t=TIME ", " ".join(map("=".join, zip(titles, cells, strict=True))))


def comparable(records):
    """The records of the two sources, without what differs from run to run, and each once."""
    kept = []
    for record in records:
        if re.search(r"demo.app.driver.executor[._]", record):
            kept.append(re.sub(NUMBER, "N", record.rstrip()))
        elif re.search(r"demo.app.driver.demo[._]", record):
            kept.append(re.sub(rf"([Rr]ate(?:{{.*?}})?[ =:\"]+){NUMBER}", r"\1N", record.rstrip()))
    return list(dict.fromkeys(kept))


class SameAsSpark(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        with (
            tempfile.TemporaryDirectory() as scratch,
            socket.create_server(("127.0.0.1", 0)) as graphite,
            socket.socket(type=socket.SOCK_DGRAM) as statsd,
        ):
            statsd.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
            statsd.bind(("127.0.0.1", 0))
            servers = {"graphite": graphite, "statsd": statsd}
            for server in servers.values():
                server.setblocking(False)
            ports = {name: server.getsockname()[1] for name, server in servers.items()}
            Path(scratch, "metrics.properties").write_text(PROPERTIES.format(**ports))
            cls.spark = observe(spark_command(), Path(scratch, "spark"), **servers)
            cls.ours = observe(CUTDECK, Path(scratch, "cutdeck"), **servers)

    def compare(self, sink, corrected=lambda records: records):
        expected = comparable(self.spark[sink])
        self.assertGreaterEqual(len(expected), 60, "50 metrics of the executor and 10 of the demo")
        self.assertEqual(comparable(self.ours[sink]), corrected(expected))

    def test_console(self):
        self.compare("console")

        def frame(side):
            heading, *records = side["console"]
            self.assertRegex(heading, r"^\d+/\d+/\d\d, \d+:\d\d:\d\d\s[AP]M =+\n$")
            titles = [(a.endswith("\n"), b) for a, b in pairwise([heading, *records]) if b[0] == "-"]
            return len(heading), titles

        self.assertEqual(frame(self.ours), frame(self.spark))

    def test_csv(self):
        self.compare("csv")

    def test_slf4j(self):
        self.compare("slf4j")

    def test_graphite(self):
        self.compare("graphite")

    def test_statsd_but_that_a_boolean_is_sent(self):
        self.compare("statsd", lambda records: ["demo-app.driver.demo.flag:1|g", *records])

    def test_json(self):
        self.compare("json")
        self.assertEqual(self.ours["types"], self.spark["types"])

    def test_prometheus_but_that_a_boolean_is_a_number(self):
        self.compare("prometheus", lambda records: [x.replace("} true", "} 1") for x in records])

"""A real Prometheus server scrapes a C host, and answers with the bytes that its shuffle wrote."""

import json
import re
import subprocess
import tempfile
import time
import unittest
import urllib.error
from contextlib import contextmanager, suppress
from pathlib import Path

from hosts import CUTDECK, get, running, tool

CONFIGURATION = """
scrape_configs:
  - job_name: cutdeck
    scrape_interval: 1s
    metrics_path: /metrics/prometheus
    authorization: {{credentials: sesame}}
    static_configs: [{{targets: ["127.0.0.1:{port}"]}}]
"""
OPTIONS = [
    "spark.app.id=app",
    "spark.cutdeck.metrics.token=sesame",
    "spark.metrics.conf.*.sink.p.class=org.apache.spark.metrics.sink.PrometheusServlet",
]


def eventually(attempt, log):
    for _ in range(1200):
        with suppress(urllib.error.HTTPError):
            if found := attempt():
                return found
        time.sleep(0.1)
    raise AssertionError(log.read_text())


@contextmanager
def prometheus(directory, port):
    """Gives a function from a series' name to its value."""
    (directory / "prometheus.yml").write_text(CONFIGURATION.format(port=port))
    command = [tool("conda-package", "prometheus") / "bin/prometheus", "--web.listen-address=127.0.0.1:0"]
    log = directory / "prometheus.log"
    with log.open("w") as file, subprocess.Popen(command, cwd=directory, stderr=file) as server:
        try:
            own_port = eventually(lambda: listening_port(server.pid), log)

            def query(series):
                return json.loads(get(own_port, f"/api/v1/query?query={series}")[1])["data"]["result"]

            yield lambda series: eventually(lambda: query(series), log)[0]["value"][1]
        finally:
            server.terminate()


def listening_port(pid):
    """Prometheus does not say which port it was given, but its descriptors do."""
    with suppress(FileNotFoundError):
        links = " ".join(str(link.readlink()) for link in Path(f"/proc/{pid}/fd").iterdir())
        for row in map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]):
            if row[3] == "0A" and row[9] in re.findall(r"socket:\[(\d+)]", links):
                return int(row[1].split(":")[1], 16)
    return None


class Scrape(unittest.TestCase):
    def test_a_query_gives_the_bytes_on_disk(self):
        directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        with running([*CUTDECK, *OPTIONS], directory) as port, prometheus(directory, port) as value:
            stored = sum(path.stat().st_size for path in directory.glob("shuffle/**/*.data"))
            self.assertGreater(stored, 0)
            written = value("metrics_app_driver_executor_shuffleBytesWritten_Count")
            self.assertEqual(written, str(stored))
            self.assertEqual(value("metrics_app_driver_demo_flag_Value"), "1")
            self.assertEqual(value("metrics_app_driver_demo_timer_Max"), "12500000")

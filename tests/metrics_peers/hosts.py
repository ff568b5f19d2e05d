"""Runs a demo host. It prints its HTTP port, and stops when its input ends."""

import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CUTDECK = [
    ROOT / "target/metrics_peers/demo",
    "spark.cutdeck.metrics.address=0",
    "spark.local.dir=shuffle",
]


def tool(*command):
    script, *arguments = command
    return Path(subprocess.check_output([ROOT / "tools" / script, *arguments], text=True).strip())


def get(port, path):
    """The content type and the body."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}{path}", timeout=120) as response:
        return response.headers.get_content_type(), response.read().decode()


@contextmanager
def running(command, directory):
    """Gives the port. Afterwards `directory` has the files `stdout` and `stderr`."""
    pipe = subprocess.PIPE
    with (
        (directory / "stderr").open("w") as log,
        subprocess.Popen(command, cwd=directory, stdin=pipe, stdout=pipe, stderr=log) as host,
    ):
        try:
            port = host.stdout.readline()
            assert port, (directory / "stderr").read_text()
            yield int(port)
        finally:
            host.stdin.close()
            (directory / "stdout").write_bytes(host.stdout.read())
    assert host.returncode == 0, (directory / "stderr").read_text()

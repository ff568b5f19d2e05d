"""A harness: a long-lived process that answers the requests described in README.md."""

import atexit
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from runner.measure import BenchError


class Harness:
    """Starts at the first request. `command` may build what it names."""

    def __init__(self, command: Callable[[], Sequence[str | Path]], *, keep_warm: bool) -> None:
        self.command = command
        self._keep_warm = keep_warm
        self._process: subprocess.Popen[str] | None = None
        atexit.register(self._stop)

    def ask(self, verb: str, settings: Mapping[str, object] | None = None) -> dict[str, str]:
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self.command(), stdin=pipe, stdout=pipe, text=True)
        assert self._process.stdin and self._process.stdout
        words = [f"{key}={value}" for key, value in (settings or {}).items()]
        print(verb, *words, sep="\t", file=self._process.stdin, flush=True)
        reply = self._process.stdout.readline()
        if not reply:
            raise BenchError(f"a harness exited with status {self._stop()} during `{verb}`")
        return dict(word.split("=", 1) for word in reply.rstrip("\n").split("\t") if word)

    def unload(self) -> None:
        """Ends a case. Only a JVM is kept for the next: a new process has a clean memory peak."""
        if self._keep_warm and self._process:
            self.ask("unload")
        else:
            self._stop()

    def reset_peak_memory(self) -> None:
        self._proc("clear_refs").write_text("5")

    def peak_memory(self) -> int:
        (kib,) = re.findall(r"VmHWM:\s*(\d+)", self._proc("status").read_text())
        return int(kib) * 1024

    def thread_seconds(self, *names: str) -> float:
        """The CPU time of the live threads that have one of these names."""
        threads = (each for each in self._proc("task").iterdir() if (each / "comm").read_text().strip() in names)
        return sum(int((each / "schedstat").read_text().split()[0]) for each in threads) / 1e9

    def _proc(self, name: str) -> Path:
        assert self._process
        return Path(f"/proc/{self._process.pid}/{name}")

    def _stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        process.communicate()
        return process.returncode

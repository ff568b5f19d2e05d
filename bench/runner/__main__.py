"""The command behind `make bench`."""

import argparse
import importlib
import subprocess
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from runner import report
from runner.measure import BenchError, Contender, Result, measure
from runner.paths import OUTPUT, ROOT
from runner.summary import summary

MODULES = sorted(path.stem for path in (ROOT / "bench/suites").glob("[a-z]*.py"))


def contenders_of(suite: str) -> Iterator[Contender]:
    for module in MODULES:
        if module.split("_")[0] == suite:
            yield from importlib.import_module(f"suites.{module}").contenders()


def select(contenders: list[Contender], field: str, patterns: str) -> list[Contender]:
    """Those whose `field` matches one of the shell patterns; all, if there is no pattern."""
    names = list(dict.fromkeys(getattr(each, field) for each in contenders))
    chosen = set()
    for pattern in patterns.replace(",", " ").split() or ["*"]:
        matches = {name for name in names if fnmatchcase(name, pattern)}
        if not matches:
            raise BenchError(f"no {field} matches `{pattern}`; there are {', '.join(names)}")
        chosen |= matches
    return [each for each in contenders if getattr(each, field) in chosen]


def run_suite(suite: str, contenders: list[Contender], runs: int, scratch: Path) -> None:
    results: list[Result] = []
    print(report.HEADER, flush=True)
    for case in dict.fromkeys(each.case for each in contenders):
        measured = measure([each for each in contenders if each.case == case], runs, scratch)
        print(report.table_rows(measured), flush=True)
        results += measured
        report.write_tsv(OUTPUT / f"{suite}.tsv", results)
    if suite == "sweep":
        print(summary(results))


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("suite", choices=[module for module in MODULES if "_" not in module])
    parser.add_argument("--cases", default="")
    parser.add_argument("--systems", default="")
    parser.add_argument("--runs", type=int, default=5, help="0 only sets the suite up")
    arguments = parser.parse_args()
    contenders = select(list(contenders_of(arguments.suite)), "case", arguments.cases)
    contenders = select(contenders, "system", arguments.systems)
    scratch = OUTPUT / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    for contender in contenders:
        contender.prepare()
    if arguments.runs > 0:
        run_suite(arguments.suite, contenders, arguments.runs, scratch)


try:
    main()
except (BenchError, subprocess.CalledProcessError) as error:
    sys.exit(f"bench: {error}")

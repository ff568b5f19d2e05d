"""Fails unless the numbers that the Java wrapper repeats are those of cutdeck.h. The JNI library's build runs this."""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCES = ROOT / "java/wrapper/src/main/java/org/cutdeck"
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
NAMED_NUMBERS = {"UINT64_MAX": 2**64 - 1, "Integer.MAX_VALUE": 2**31 - 1}

# Each enum's prefix in the header, and the number that the wrapper makes of an ordinal. An enum with a
# prefix must have every constant of that prefix.
ENUMS: dict[str, tuple[str, Callable[[int], int]]] = {
    "Cutdeck.LogLevel": ("LOG_", int),
    "Dependency.Aggregator": ("AGGREGATOR_", int),
    "Dependency.Flag": ("", lambda ordinal: 1 << ordinal),
    "Dependency.Ordering": ("ORDERING_", int),
    "Dependency.Partitioner": ("PARTITIONER_", int),
    "Figures.Figure": ("FIGURE_", int),
    "KeyField.Type": ("KEY_", int),
    "Manager.Outcome": ("COMMIT_", lambda ordinal: ordinal + 1),
    "Metric.Type": ("METRIC_", int),
    "ShuffleHandle.WriterKind": ("WRITER_", lambda ordinal: ordinal + 1),
}
# A class's constant is checked against the header's of the same name, after one of these prefixes.
PREFIXES = {"Dependency": ("", "WIDTH_"), "Loader": ("VERSION_",), "MetricsCallbacks": ("VALUE_",)}


def number(text: str) -> int:
    """The low 32 bits, which are the same for Java's signed numbers and C's unsigned ones."""
    return (NAMED_NUMBERS[text] if text in NAMED_NUMBERS else int(text)) % 2**32


def differences(what: str, java: dict[str, int], header: dict[str, int]) -> Iterator[str]:
    for name in sorted(java.keys() | header.keys()):
        if java.get(name) != header.get(name):
            yield f"{what}: CUTDECK_{name} is {header.get(name)} in cutdeck.h, but {java.get(name)} in Java"


def problems() -> Iterator[str]:
    defines = re.findall(r"^#define CUTDECK_(\w+) (-?\d+|UINT64_MAX)$", (ROOT / "include/cutdeck.h").read_text(), re.M)
    header = {name: number(value) for name, value in defines if name != "FIGURE_COUNT"}
    sources = {path.stem: COMMENT.sub("", path.read_text()) for path in SOURCES.glob("*.java")}
    enums = {
        f"{owner}.{name}": re.findall(r"\w+", body)
        for owner, source in sources.items()
        for name, body in re.findall(r"\benum (\w+) \{(.*?)\}", source, re.DOTALL)
    }
    for enum in sorted(enums.keys() ^ ENUMS.keys()):
        yield f"{enum} must be both in the wrapper and in the table of {Path(__file__).name}"
    for enum in sorted(enums.keys() & ENUMS.keys()):
        prefix, value = ENUMS[enum]
        java = {prefix + name: value(ordinal) for ordinal, name in enumerate(enums[enum])}
        due = {name: header[name] for name in header if (name.startswith(prefix) if prefix else name in java)}
        yield from differences(enum, java, due)

    for owner, source in sources.items():
        for name, text in re.findall(r"static final (?:int|long) (\w+) = ([^;]+);", source):
            for defined in {prefix + name for prefix in PREFIXES.get(owner, ("",))} & header.keys():
                yield from differences(f"{owner}.{name}", {defined: number(text)}, {defined: header[defined]})

    cases = re.findall(r"case (-\d+): return new (\w+)", sources["CutdeckException"])
    java = {re.sub(r"(?<!^)([A-Z])", r"_\1", name).upper(): number(status) for status, name in cases}
    # The glue makes the exception for a fetch failure, by the header's name.
    due = {name: header[name] for name, value in defines if value.startswith("-") and name != "FETCH_FAILED"}
    yield from differences("CutdeckException", java, due)


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or 0)

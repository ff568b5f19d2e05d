"""Fails if a module of src/ imports one that is not below it in the table of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = "docs/architecture.md"
COMMENT = re.compile(r"^\s*//.*", re.MULTILINE)
PATH = re.compile(r"\b(crate::|(?:super::)+)(\w+|[{*])")
# What follows is a file's own tests, which may use the whole crate.
TESTS = "#[cfg(test)]\nmod tests {"


def rows() -> dict[str, int]:
    """Each module's row in the table."""
    section = (ROOT / PAGE).read_text().partition("## Modules")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)`", cell)}


def imports(source: str, depth: int) -> Iterator[tuple[int, str]]:
    """The line and first name of each path that starts at the crate's root, which is `depth` modules up."""
    code = COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), source.partition(TESTS)[0])
    for path in PATH.finditer(code):
        # From an inline module, `super` reaches the file's own types.
        if path[1] == "crate::" or (path[1].count("::") == depth and path[2].islower()):
            yield code.count("\n", 0, path.start()) + 1, path[2]


def problems() -> Iterator[str]:
    row = rows()
    modules = {path.stem for path in (ROOT / "src").iterdir()} - {"lib"}
    for name in sorted(modules ^ row.keys()):
        yield f"{name} must be both in src/ and in the table of {PAGE}"
    for file in sorted((ROOT / "src").rglob("*.rs")):
        parts = [part for part in file.relative_to(ROOT / "src").with_suffix("").parts if part != "mod"]
        if parts[0] not in row or "tests" in parts:
            continue
        for line, name in imports(file.read_text(), len(parts)):
            place = f"{file.relative_to(ROOT)}:{line}"
            if name not in modules:
                yield f"{place}: name the module that this comes from, so that its place can be checked"
            elif name != parts[0] and row.get(name, 0) <= row[parts[0]]:
                yield f"{place}: {parts[0]} imports {name}, which is not below it in {PAGE}"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or 0)

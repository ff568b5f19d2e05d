"""Checks that imports in src/ point one way.

A top-level module imports only from the rows below its own in the table of docs/architecture.md. Inside a module,
at any depth, no two folders depend on each other, be it directly or by way of other files.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

PAGE = "docs/architecture.md"
COMMENT = re.compile(r"//.*")
USE = re.compile(r"^ *(?:pub(?:\(.*?\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")
# What follows is a file's own tests, which may use the whole crate.
TESTS = "#[cfg(test)]\nmod tests {"

# The path of a module or an item, from the crate's root.
Name = tuple[str, ...]


def use_tree(text: str) -> Iterator[tuple[Name, str]]:
    """Each path in the tree of a `use`, with the name that it gets."""
    prefixes: list[list[str]] = [[]]
    path: list[str] = []
    alias = ""
    for token in [*re.findall(r"\bas \w+|\w+|[{},*]", text), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = []
        elif token in ",}":
            if path:
                whole = [*prefixes[-1], *(path if path != ["self"] else [])]
                yield tuple(whole), alias or whole[-1]
            path, alias = [], ""
            if token == "}":
                prefixes.pop()
        elif token.startswith("as "):
            alias = token[3:]
        else:
            path.append(token)


class Crate:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: dict[Name, Path] = {}
        for file in sorted((root / "src").rglob("*.rs")):
            name = tuple(part for part in file.relative_to(root / "src").with_suffix("").parts if part != "mod")
            if "tests" not in name:
                self.files[() if name == ("lib",) else name] = file
        self.imports = {name: list(self.read(name)) for name in self.files}

    def read(self, module: Name) -> Iterator[tuple[int, Name, str]]:
        """The line, the absolute path and the local name of everything that a module takes from this crate."""
        file = self.files[module]
        code = COMMENT.sub("", file.read_text().partition(TESTS)[0])
        found = [(use.start(), *path) for use in USE.finditer(code) for path in use_tree(use[1])]
        rest = USE.sub(lambda use: " " * len(use[0]), code)
        found += [(path.start(), tuple(path[0].split("::")), "") for path in INLINE_PATH.finditer(rest)]
        # A file named `absent` is compiled in place of its folder's `mod.rs`.
        here = module[:-1] if file.stem == "absent" else module
        for at, path, alias in found:
            ups = path.count("super")
            if path[0] == "crate":
                path = path[1:]
            elif ups or path[0] == "self":
                path = here[: len(here) - ups] + path[max(ups, 1) :]
            elif (*here, path[0]) in self.files:
                path = here + path
            else:
                continue
            yield code.count("\n", 0, at) + 1, path, alias

    def home(self, path: Name) -> Name:
        """The module that defines an item, whichever re-exports lead to it."""
        depth = max(depth for depth in range(len(path) + 1) if path[:depth] in self.files)
        for _, source, alias in self.imports[path[:depth]]:
            if path[depth : depth + 1] == (alias,) and source != path:
                return self.home(source)
        return path[:depth]

    def place(self, module: Name, line: int) -> str:
        return f"{self.files[module].relative_to(self.root)}:{line}"


def upward_imports(crate: Crate) -> Iterator[str]:
    section = (crate.root / PAGE).read_text().partition("## Modules")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    row = {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)`", cell)}
    for name in sorted({module[0] for module in crate.files if module} ^ row.keys()):
        yield f"{name} must be both in src/ and in the table of {PAGE}"
    for module, imports in crate.imports.items():
        for line, path, _ in imports if module and module[0] in row else []:
            own, other = module[0], next(iter(crate.home(path)), module[0])
            if other != own and row.get(other, 0) <= row[own]:
                yield f"{crate.place(module, line)}: {own} imports {other}, which is not below it in {PAGE}"


def folder_cycles(crate: Crate) -> Iterator[str]:
    """Among the files and folders that lie side by side in a folder. Its `mod.rs` owns them, and is not one."""
    edges: dict[Name, dict[Name, str]] = defaultdict(dict)
    for module, imports in crate.imports.items():
        for line, path, _ in imports:
            target = crate.home(path)
            depth = next((at for at, (own, other) in enumerate(zip(module, target, strict=False)) if own != other), 0)
            if depth:
                edges[module[: depth + 1]].setdefault(target[: depth + 1], crate.place(module, line))

    def routes(start: Name) -> dict[Name, list[str]]:
        """The imports on a shortest way to everything that `start` depends on."""
        found: dict[Name, list[str]] = {start: []}
        queue = [start]
        for node in queue:
            for target, place in edges[node].items():
                if target not in found:
                    found[target] = [*found[node], f"{place} imports {target[-1]}"]
                    queue.append(target)
        return found

    folders = {name: routes(name) for name, file in crate.files.items() if file.name == "mod.rs"}
    for first, from_first in folders.items():
        for second, from_second in folders.items():
            if first < second and second in from_first and first in from_second:
                steps = "\n  ".join(from_first[second] + from_second[first])
                yield f"{'/'.join(first)} and {'/'.join(second)} depend on each other:\n  {steps}"


def problems(root: Path) -> list[str]:
    crate = Crate(root)
    return [*dict.fromkeys(upward_imports(crate)), *folder_cycles(crate)]


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(__file__).parents[2])) or 0)

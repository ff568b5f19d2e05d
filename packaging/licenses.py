"""Writes the licence notices of everything that is compiled into cutdeck's packages.

Usage: licenses.py FOLDER ZIG_VENV
"""

import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

NOTICE_NAME = re.compile(r"(licen[cs]e|unlicense|copyright|notice)([-_.].*)?", re.IGNORECASE)
HEADER = """\
cutdeck's binaries hold code from some or all of the projects below, each under its own licence.
They also hold Rust's standard library, whose notices are in rust-library.html.
"""


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_crates() -> set[tuple[str, ...]]:
    """The name and version of each crate that any package can link, on either processor."""
    tree = output_of(
        *("cargo", "tree", "--locked", "--package", "cutdeck-python", "--features", "cutdeck/s3"),
        *("--target", "x86_64-unknown-linux-gnu", "--target", "aarch64-unknown-linux-gnu"),
        *("--edges", "normal,no-proc-macro", "--prefix", "none"),
    )
    return set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))


def notice_files(zig_venv: Path) -> dict[str, list[Path]]:
    """Each project's notices. A crate may keep some in the folders of the C code that it carries."""
    (zig,) = zig_venv.glob("lib/*/site-packages/ziglang")
    files = {"Zig's compiler_rt": [zig / "LICENSE"], "LLVM's libunwind": [zig / "lib/libunwind/LICENSE.TXT"]}
    linked = linked_crates()
    packages = json.loads(output_of("cargo", "metadata", "--locked", "--all-features", "--format-version", "1"))
    for crate in packages["packages"]:
        if crate["source"] and (crate["name"], crate["version"]) in linked:
            found = Path(crate["manifest_path"]).parent.rglob("*")
            title = f"{crate['name']} {crate['version']} ({crate['license']})"
            files[title] = sorted(path for path in found if path.is_file() and NOTICE_NAME.fullmatch(path.name))
            if not files[title]:
                sys.exit(f"{title} has no licence file")
    return files


def main(folder: Path, zig_venv: Path) -> None:
    projects_by_text: dict[str, list[str]] = defaultdict(list)
    for project, paths in notice_files(zig_venv).items():
        for text in dict.fromkeys(path.read_text(encoding="utf-8").strip() for path in paths):
            projects_by_text[text].append(project)
    rule = "=" * 80
    sections = ["\n".join([rule, *projects, rule, text]) for text, projects in projects_by_text.items()]
    folder.mkdir(parents=True, exist_ok=True)
    sysroot = Path(output_of("rustc", "--print", "sysroot").strip())
    shutil.copy(sysroot / "share/doc/rust/COPYRIGHT-library.html", folder / "rust-library.html")
    (folder / "THIRD-PARTY.txt").write_text("\n\n".join([HEADER, *sections]) + "\n", encoding="utf-8")


main(*map(Path, sys.argv[1:]))

"""Fails unless today's header and library keep every promise of each pinned header.

Usage: abi.py LIBRARY
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
TODAY = HERE.parent.parent / "include" / "cutdeck.h"
RISING = {"CUTDECK_VERSION_MINOR", "CUTDECK_VERSION_PATCH", "CUTDECK_API_VERSION", "CUTDECK_FIGURE_COUNT"}

# Edits to a header: what is replaced, by what, and whether that breaks a promise.
EDITS = [
    ("#define CUTDECK_CORRUPT -7", "#define CUTDECK_CORRUPT -70", True),
    ("    uint32_t key_width;", "    uint32_t inserted, key_width;", True),
    ("    int64_t order;", "    double order;", True),
    ("} cutdeck_key_field;", "uint32_t more;\n} cutdeck_key_field;", True),
    ("struct cutdeck_api {", "struct cutdeck_api {\n    void (*first)(void);", True),
    ("void cutdeck_error_free(", "void cutdeck_error_drop(", True),
    ("cutdeck_get_api(uint32_t version)", "cutdeck_get_api(uint64_t version)", True),
    ("(*cutdeck_waker)(void *user_data)", "(*cutdeck_waker)(int why, void *user_data)", True),
    ("cutdeck_get_api(uint32_t version)", "cutdeck_get_api(uint32_t wanted)", False),
    ("} cutdeck_batch;", "size_t more;\n} cutdeck_batch;", False),
    ("\n};\n\n// The type of", "\nvoid (*last)(void);\n};\n// The type of", False),
]


def plain(declaration: str) -> str:
    """Drops line breaks and the names of parameters."""
    declaration = " ".join(declaration.split())
    return re.sub(r"(?<=[ *])\w+(?=,|\)$)", "", declaration)


def promises(header: str) -> set[str]:
    """A line for each constant, field, fixed size, callback and function, as the C compiler sees it."""
    code = re.sub(r"//.*", "", header)
    declared = re.findall(r"^\w[\w *]*\(?\*?cutdeck_\w+\)?\([^;]*(?=;)", code, re.MULTILINE)
    constants = set(re.findall(r"^#define (CUTDECK_\w+) +\S", code, re.MULTILINE)) - RISING
    numbers = {f"{name} is": name for name in constants}
    for name, body in re.findall(r"struct (cutdeck_\w+) \{(.*?)\}", code, re.DOTALL):
        for field in map(plain, body.split(";")[:-1]):
            member = re.findall(r"\(\*(\w+)\)|(\w+)(?:\[\d+\])?$", field)[0]
            numbers[f"{name} has {field} at"] = f"offsetof(struct {name}, {''.join(member)})"
        if "struct_size" not in body and name != "cutdeck_api":
            numbers[f"{name} has the size"] = f"sizeof(struct {name})"
    prints = "".join(f'printf("{text} %lld\\n", (long long)({value}));\n' for text, value in numbers.items())
    with tempfile.TemporaryDirectory() as folder:
        source = f"{header}\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n"
        compiler = [os.environ.get("CC", "cc"), "-x", "c", "-", "-o", f"{folder}/describe"]
        subprocess.run(compiler, input=source, text=True, check=True)
        described = subprocess.check_output(f"{folder}/describe", text=True)
    return {*described.splitlines(), *map(plain, declared)}


def check_the_check(header: str) -> None:
    before = promises(header)
    for old, new, breaks in EDITS:
        if old not in header or bool(before - promises(header.replace(old, new, 1))) != breaks:
            sys.exit(f"the check misjudges {new!r} in place of {old!r}")


def main(library: str) -> None:
    check_the_check((HERE / "1.0" / "cutdeck.h").read_text())
    today = promises(TODAY.read_text())
    exports = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True).split()
    for pinned in sorted(HERE.glob("*/cutdeck.h")):
        promised = promises(pinned.read_text())
        functions = re.findall(r"^[\w *]*?(cutdeck_\w+)\(", "\n".join(promised), re.MULTILINE)
        broken = sorted(promised - today) + [f"{name} is exported" for name in functions if name not in exports]
        if broken:
            sys.exit("\n  ".join([f"these promises of {pinned} are broken:", *broken]))
        print(f"ok {len(promised)} promises and {len(functions)} exports of version {pinned.parent.name}")


if __name__ == "__main__":
    main(sys.argv[1])

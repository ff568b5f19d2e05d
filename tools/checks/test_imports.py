import tempfile
import unittest
from pathlib import Path

from imports import problems

CLEAN = {
    "docs/architecture.md": "## Modules\n| `high` | Job |\n| `low` | Job |\n",
    "src/lib.rs": "mod high;\nmod low;\npub use high::Top;",
    "src/high.rs": "use crate::low::inner::{self, Left};",
    "src/low/mod.rs": "mod inner;",
    "src/low/inner/mod.rs": "mod left;\nmod right;\npub use left::{First as Left, Other};",
    "src/low/inner/between.rs": "",
    "src/low/inner/left/mod.rs": "use super::right::Right;",
    "src/low/inner/right/mod.rs": "mod deep;\n// use super::Left;",
    "src/low/inner/right/deep.rs": "#[cfg(test)]\nmod tests {\n    use crate::high::Top;\n}",
}


def check(changes: dict[str, str]) -> str:
    with tempfile.TemporaryDirectory() as root:
        for name, text in (CLEAN | changes).items():
            (Path(root) / name).parent.mkdir(parents=True, exist_ok=True)
            (Path(root) / name).write_text(text)
        return "\n".join(problems(Path(root)))


class Imports(unittest.TestCase):
    def test_imports_that_point_one_way_pass(self) -> None:
        self.assertEqual(check({}), "")

    def test_an_upward_import_fails_however_it_is_spelled(self) -> None:
        for code in ["use crate::high::Top;", "use crate::{Top};", "use super::high;", "fn f() { crate::high::f() }"]:
            self.assertIn("src/low/mod.rs:1: low imports high", check({"src/low/mod.rs": code}))

    def test_a_module_outside_the_table_fails(self) -> None:
        self.assertIn("extra must be both", check({"src/extra.rs": ""}))

    def test_a_cycle_between_nested_folders_fails(self) -> None:
        deep, between = "src/low/inner/right/deep.rs", "src/low/inner/between.rs"
        for changes in [
            {deep: "use super::super::left::First;"},
            {deep: "use crate::low::inner::{Left};"},
            {deep: "use crate::low::inner::between::f;", between: "fn f() { super::left::g() }"},
        ]:
            self.assertIn("low/inner/left and low/inner/right depend on each other", check(changes))

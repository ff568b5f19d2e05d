"""Runs the benchmark suites of `suites/`. See README.md."""

"""One module for each suite; `SUITE_*.py` adds contenders to that suite."""

"""Results as a Markdown table and as tab-separated values."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from runner.measure import Result

MIB = 2**20
HEADER = (
    "| Case | System | Time, ms | Range | Write, ms | Stored, MiB | Peak, MiB "
    "| Time / cutdeck's | cutdeck's bytes / these |\n|---|---|--:|--:|--:|--:|--:|--:|--:|"
)


def figure(value: float | None, unit: float = 1) -> str:
    if value is None:
        return ""
    value /= unit
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table_rows(case: Sequence[Result]) -> str:
    """One case's rows. The last two columns compare each other system with cutdeck."""
    ours = next((result for result in case if result.system == "cutdeck"), None)
    lines = []
    for result in case:
        times = [sample.seconds for sample in result.samples]
        speed = size = ""
        if ours and result is not ours:
            speed = f"{result.seconds / ours.seconds:.2f}x"
            size = f"{ours.stored / result.stored:.1%}" if result.stored else ""
        cells = [
            f"`{result.case}`" if result is case[0] else "",
            result.system,
            figure(result.seconds, 1e-3),
            f"{(max(times) - min(times)) / result.seconds:.0%}",
            figure(result.write, 1e-3),
            figure(result.stored, MIB),
            figure(result.peak_memory, MIB),
            speed,
            size,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def write_tsv(path: Path, results: Iterable[Result]) -> None:
    rows = (f"{each.case}\t{each.system}\t{each.seconds:.9f}\t{each.stored}\n" for each in results)
    path.write_text("case\tsystem\tseconds\tbytes\n" + "".join(rows))

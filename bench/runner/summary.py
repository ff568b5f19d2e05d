"""The `sweep` suite's summary: a row for each case, and a column for each interface."""

from collections.abc import Sequence
from statistics import geometric_mean

from runner.measure import Result
from runner.report import MIB, figure

# A case is set against the first of these that it has. Spark has no dictionaries.
PEERS = ("spark-lz4", "arrow-ipc")
INTERFACES = {
    "cutdeck": "C",
    "cutdeck-cpp": "C++",
    "cutdeck-rust": "Rust",
    "cutdeck-java": "Java",
    "cutdeck-python": "Python",
    "cutdeck-spark": "Spark plugin",
}
LARGEST_SHARE = 1.05


def flagged(text: str, missed: bool) -> str:
    return f"**{text}**" if missed else text


def summary(results: Sequence[Result]) -> str:
    """A Markdown table of speed-ups with their geometric means, then each row that is slower or larger than Spark."""
    peers = {each.case: each for peer in reversed(PEERS) for each in results if each.system == peer}
    ours = [each for each in results if each.system in INTERFACES and each.case in peers]
    if not ours:
        return ""
    speed = {(each.case, each.system): peers[each.case].seconds / each.seconds for each in ours}
    share = {(each.case, each.system): each.stored / peers[each.case].stored for each in ours}
    columns_of_figures = ["Spark, ms", *INTERFACES.values(), "Spark, MiB", "Bytes"]
    table = [["Case", *columns_of_figures], ["---", *["--:"] * len(columns_of_figures)]]
    for case in dict.fromkeys(each.case for each in ours):
        times = (speed.get((case, system)) for system in INTERFACES)
        largest = max(share.get((case, system), 0) for system in INTERFACES)
        table.append(
            [
                f"`{case}`",
                figure(peers[case].seconds, 1e-3),
                *(
                    flagged(f"{each:.1f}x" if each >= 1.5 else f"{each:.2f}x", each < 1) if each else ""
                    for each in times
                ),
                figure(peers[case].stored, MIB),
                flagged(f"{largest:.0%}", largest > LARGEST_SHARE),
            ]
        )
    columns = ([ratio for (_, system), ratio in speed.items() if system == wanted] for wanted in INTERFACES)
    means = (f"{geometric_mean(column):.2f}x" if column else "" for column in columns)
    table.append(["Geometric mean", "", *means, "", f"{geometric_mean(share.values()):.0%}"])
    misses = [
        f"- `{case}` through {INTERFACES[system]}: {ratio:.2f}x Spark's speed, {share[case, system]:.0%} of its bytes"
        for (case, system), ratio in speed.items()
        if ratio < 1 or share[case, system] > LARGEST_SHARE
    ]
    overall = (
        f"The geometric mean of all {len(speed)} speed-ups is {geometric_mean(speed.values()):.2f}x. "
        f"Slower than Spark, or more than {LARGEST_SHARE - 1:.0%} larger: {len(misses) or 'none'}."
    )
    return "\n".join(["", *(f"| {' | '.join(row)} |" for row in table), "", overall, "", *misses])

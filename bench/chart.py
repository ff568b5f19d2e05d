"""Draws cutdeck's speed and bytes against Spark's as an SVG, from a suite's results. Usage: TSV CASE..."""

import csv
import sys
from html import escape

WIDTH, TOP, ROW, BAR = 760, 62, 24, 15
# Where each panel's bars start, and the length of its longest.
SPEED, BYTES = (130, 300), (500, 200)
# Each colour has enough contrast on a white page and on a dark one.
INK, BLUE, GREEN = "#768390", "#3b82f6", "#16a075"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def panel(title: str, place: tuple[int, int], colour: str, ratios: list[float], label: str) -> list[str]:
    left, length = place
    unit = length / max(1, *ratios)
    parts = [text(left, 20, title, 'font-weight="600" font-size="14"')]
    for row, ratio in enumerate(ratios):
        top = TOP + ROW * row - BAR
        parts.append(f'<rect x="{left}" y="{top + 3}" width="{unit * ratio:.1f}" height="{BAR}" fill="{colour}"/>')
        # A label that would cross Spark's line goes after it.
        end = unit if unit - 44 < unit * ratio < unit else unit * ratio
        parts.append(text(left + end + 6, top + BAR, label.format(ratio)))
    line = f"M{left + unit:.1f} {TOP - BAR - 2}v{ROW * len(ratios)}"
    parts.append(f'<path d="{line}" stroke="{INK}" stroke-dasharray="3 3"/>')
    return [*parts, text(left + unit, TOP - BAR - 7, "Spark", 'text-anchor="middle" font-size="12"')]


def main(path: str, *cases: str) -> None:
    with open(path, newline="") as file:
        rows = {(row["case"], row["system"]): row for row in csv.DictReader(file, delimiter="\t")}
    missing = [case for case in cases if (case, "cutdeck") not in rows or (case, "spark-lz4") not in rows]
    if missing:
        sys.exit(f"chart: {path} does not have both cutdeck and spark-lz4 for {', '.join(missing)}")
    pairs = [(rows[case, "cutdeck"], rows[case, "spark-lz4"]) for case in cases]
    speeds = [float(spark["seconds"]) / float(ours["seconds"]) for ours, spark in pairs]
    shares = [int(ours["bytes"]) / int(spark["bytes"]) for ours, spark in pairs]
    size = f'width="{WIDTH}" viewBox="0 0 {WIDTH} {TOP + ROW * len(cases) - 8}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{INK}">',
        "<title>cutdeck's speed and stored bytes, against those of Spark's shuffle with LZ4</title>",
        *(text(SPEED[0] - 10, TOP + ROW * row, case, 'text-anchor="end"') for row, case in enumerate(cases)),
        *panel("Speed (longer is better)", SPEED, BLUE, speeds, "{:.1f}x"),
        *panel("Bytes stored (shorter is better)", BYTES, GREEN, shares, "{:.0%}"),
        "</svg>",
    ]
    print(*parts, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

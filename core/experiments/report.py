"""Tables and charts of an experiment, and their export as Markdown, CSV and PNG files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from core.common.csv_format import format_csv
from core.evaluation.metrics import MetricInterval
from core.export.output_files import write_output

type Cell = MetricInterval | str | int | float | None


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[Cell]]
    decimals: int = 1

    def format_rows(self) -> list[list[str]]:
        return [[self._format_cell(cell) for cell in row] for row in self.rows]

    def format_markdown(self) -> str:
        lines = [self.headers, ["---"] * len(self.headers), *self.format_rows()]
        return "\n".join(f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in line)} |" for line in lines)

    def _format_cell(self, cell: Cell) -> str:
        if isinstance(cell, MetricInterval):
            return "{0:.{3}f} ({1:.{3}f}–{2:.{3}f})".format(*cell, self.decimals)
        if isinstance(cell, float):
            return f"{cell:.{self.decimals}f}"
        return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    curves: dict[str, dict[int, MetricInterval]]
    log_x: bool = False


type Report = list[Table | Chart]


def write_report(report: Report, output_directory: Path, heading: str) -> Path:
    """Write `report.md`, a CSV file per part and a PNG file per chart, and return the path of `report.md`."""
    output_directory.mkdir(exist_ok=True)
    paragraphs = [f"# {heading}", "Brackets and bands are 95% confidence intervals over the queries."]
    for part in report:
        name = re.sub(r"[^a-z0-9]+", "-", part.title.lower()).strip("-")
        if isinstance(part, Table):
            paragraphs += [f"## {part.title}", part.format_markdown()]
            _write_csv(output_directory / f"{name}.csv", part.headers, part.rows)
        else:
            paragraphs += [f"## {part.title}", f"![{part.title}]({name}.png)"]
            points: list[list[Cell]] = [[label, x, y] for label, curve in part.curves.items() for x, y in curve.items()]
            _write_csv(output_directory / f"{name}.csv", ["Curve", part.x_label, part.y_label], points)
            draw_chart(part, output_directory / f"{name}.png")
    path = output_directory / "report.md"
    write_output(path, ("\n\n".join(paragraphs) + "\n").encode())
    return path


def draw_chart(chart: Chart, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for index, (label, curve) in enumerate(chart.curves.items()):
        values, lows, highs = zip(*curve.values(), strict=True)
        (line,) = axes.plot(list(curve), values, "-" if index < 10 else "--", marker=".", label=label)
        axes.fill_between(list(curve), lows, highs, color=line.get_color(), alpha=0.08, linewidth=0)
    x_values = sorted({x for curve in chart.curves.values() for x in curve})
    if chart.log_x:
        axes.set_xscale("log", base=2)
    ticks = x_values if chart.log_x else [x for x in x_values if x == 1 or x % 5 == 0]
    axes.set_xticks(ticks, [str(x) for x in ticks])
    axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    figure.savefig(png := BytesIO(), format="png", dpi=110)
    write_output(path, png.getvalue())


def _write_csv(path: Path, headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """Write `rows` as CSV. A column of intervals is followed by a "low" and a "high" column."""
    interval_columns = [any(isinstance(row[index], MetricInterval) for row in rows) for index in range(len(headers))]

    def expand_row(row: Sequence[Cell]) -> list[Cell]:
        cells = [cell if isinstance(cell, MetricInterval) else (cell, None, None) for cell in row]
        return [
            part
            for cell, has_interval in zip(cells, interval_columns, strict=True)
            for part in cell[: 1 + 2 * has_interval]
        ]

    columns = [
        f"{header}{part}"
        for header, has_interval in zip(headers, interval_columns, strict=True)
        for part in ("", " low", " high")[: 1 + 2 * has_interval]
    ]
    write_output(path, format_csv(columns, map(expand_row, rows)))

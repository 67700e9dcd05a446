"""Results as text."""

from typing import Any

from geocnn.evaluation.metrics import KS

Rows = list[list[str]]
SYNTHETIC = "The demo city is synthetic: these scores say nothing of real posts."
HEADINGS = {
    "posts": "posts",
    **{f"accuracy@{k}": f"Acc@{k}" for k in KS},
    "mean_distance_m": "mean m",
    "median_distance_m": "median m",
}


def _figure(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if key == "posts" or key.endswith("_m") else f"{value:.3f}"


def comparison(summaries: list[dict[str, Any]]) -> Rows:
    """Lim et al.'s Table 1, above it the majority class of each set of test rows."""
    rows = [["run", "model", *HEADINGS.values()]]
    for summary in summaries:
        floor = ["", "majority class", *(_figure(key, summary["majority_class"][key]) for key in HEADINGS)]
        if floor not in rows:
            rows.append(floor)
        rows.append([summary["run"], summary["model"], *(_figure(key, summary[key]) for key in HEADINGS)])
    return rows


def aligned(rows: Rows, labels: int = 2) -> str:
    """A Markdown table that also reads well in a terminal. The first `labels` columns hold words."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * width if at < labels else "-" * (width - 1) + ":" for at, width in enumerate(widths)]
    lines = (
        " | ".join(
            cell.ljust(width) if at < labels else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in [rows[0], rule, *rows[1:]]
    )
    return "\n".join(f"| {line} |" for line in lines)


def results_text(summaries: list[dict[str, Any]]) -> str:
    synthetic = any(summary["synthetic"] for summary in summaries)
    return aligned(comparison(summaries)) + (f"\n\n{SYNTHETIC}" if synthetic else "")

"""The tables and the page of a finished run."""

import math
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from ..io.page import Section, figure_url, player_urls, write_page
from ..io.tables import write_table
from ..metrics.audio import RATE_HZ
from ..metrics.names import LOWER_IS_BETTER
from .items import NOISY, Item
from .scorer import Row, Scorer
from .statistics import Scores

WORST_FILES, PLAYER_S, LISTED_NOTES = 3, 10, 200


def _number(value: float, metric: str) -> str:
    return (
        ""
        if math.isnan(value)
        else f"{value:.{2 if metric in ('pesq', 'si_sdr', 'stim_snr') else 3}f}"
    )


def _estimate(row: Row) -> str:
    mean, low, high = (_number(row[key], row["metric"]) for key in ("mean", "low", "high"))
    return (
        mean
        + f" [{low}, {high}]" * bool(low)
        + f" ({row.get('missing')} missing)" * bool(row.get("missing"))
    )


def _grid(rows: Sequence[Row], down: str, across: str, cell: str = "") -> list[Row]:
    """One line for each value of ``down``, and one column for each of ``across``."""
    columns = dict.fromkeys((row[across] for row in rows), "")
    lines: dict[str, Row] = {}
    for row in rows:
        line = lines.setdefault(row[down], {"": row[down]} | columns)
        line[row[across]] = row[cell] if cell else _estimate(row)
    return list(lines.values())


def _plain(label: str) -> str:
    return label.replace("$", r"\$")  # Matplotlib would read it as a formula.


def _plot(rows: pd.DataFrame, column: str, metrics: list[str]) -> str:
    figure = Figure((10, 3.6), layout="constrained")
    values, systems = list(dict.fromkeys(rows["value"])), list(dict.fromkeys(rows["system"]))
    for panel, metric in zip(
        figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True
    ):
        lines = []
        for number, system in enumerate(systems):
            own = rows[(rows["system"] == system) & (rows["metric"] == metric)]
            x = [
                values.index(value) + 0.5 * (number + 0.5) / len(systems) - 0.25
                for value in own["value"]
            ]
            lines += panel.plot(x, own["mean"], "o-" if column == "snr_db" else "o", markersize=4)
            panel.vlines(x, own["low"], own["high"], lines[-1].get_color(), alpha=0.5)
        slant = {"rotation": 40, "ha": "right"} if len(values) > 5 else {}
        panel.set_xticks(range(len(values)), map(_plain, values), **slant)
        panel.set(xlabel=_plain(column), ylabel=metric)
        panel.grid(axis="y", alpha=0.3)
    figure.legend(lines, map(_plain, systems), loc="outside right upper")
    return figure_url(figure)


def _worst(scores: Scores, metric: str, scorer: Scorer, items: Sequence[Item]) -> Section:
    """The files that each system improved least, or with no system, the poorest inputs."""
    table, by_id, players = scores.tables[metric], {item.id: item for item in items}, {}
    sign = -1 if metric in LOWER_IS_BETTER else 1
    for system in scores.systems[1:] or [NOISY]:
        order = sign * (table[system] - table[NOISY] * (system != NOISY))
        # A clean input scores the ceiling, which no system can be blamed for missing by a hair.
        order = order[(table[system] < 20) | (metric not in ("stim_snr", "si_sdr"))]
        for name in order.dropna().nsmallest(WORST_FILES if len(scores.systems) < 5 else 1).index:
            reference = scorer.reference(by_id[name])
            clips = {"clean": reference.clean}
            clips |= {s: scorer.output(by_id[name], s, reference)[0] for s in (NOISY, system)}
            urls = player_urls([clip[:, : PLAYER_S * RATE_HZ] for clip in clips.values()], RATE_HZ)
            before, after = (_number(table.at[name, s], metric) for s in (NOISY, system))
            players[f"{system} on {name}: {metric} {after}, unprocessed {before}"] = dict(
                zip(clips, urls, strict=True)
            )
    return Section("Worst files", [f"Where each system gains least in {metric}."], players=players)


def write_results(
    folder: Path, scores: Scores, rows: Sequence[Row], scorer: Scorer, items: Sequence[Item]
) -> None:
    summary, pairs = scores.summary(), scores.comparisons()
    advantages, confusions = scores.advantages(), scores.confusions()
    write_table(folder / "scores.csv", rows, ["id", "system", *scores.metrics, "note"])
    tables = {
        "summary": summary,
        "comparisons": pairs,
        "advantage": advantages,
        "confusion": confusions,
    }
    for name, table in tables.items():
        if table:
            write_table(folder / f"{name}.csv", table, list(table[0]))
        else:  # One from an earlier run here would pass for this run's.
            (folder / f"{name}.csv").unlink(missing_ok=True)

    shown: list[str] = [m for m in ("stim_snr", "estoi") if m in scores.metrics] or scores.metrics[
        :1
    ]
    overall = [row for row in summary if row["group"] == "all"]
    about = (
        f"{len(items)} files. Each cell is a mean with its 95% bootstrap interval. stim_snr is the "
        "electrodogram's signal-to-error ratio in dB; for added and lost pulses, lower is better."
    )
    sections = [Section("", [about], {"": _grid(overall, "metric", "system")})]
    for column in scores.group_by:
        if own := [row for row in summary if row["group"] == column]:
            grids = {
                m: _grid([r for r in own if r["metric"] == m], "value", "system") for m in shown
            }
            sections.append(
                Section(f"By {column}", [], grids, [_plot(pd.DataFrame(own), column, shown)])
            )
    if pairs:
        paired = [
            r | {"pair": f"{r['system']} - {r['versus']}"}
            for r in pairs
            if r["group"] == "all" and r["metric"] in shown
        ]
        text = "Differences on the files that both have. An interval that holds 0 decides nothing."
        sections.append(Section("Pair by pair", [text], {"": _grid(paired, "pair", "metric")}))
        grids = {
            m: _grid(
                [r | {"text": _number(r["advantage"], m)} for r in advantages if r["metric"] == m],
                "system",
                "class",
                "text",
            )
            for m in shown
        }
        text = "The gain over no suppression, in each class and with the classes equally likely."
        sections.append(Section("Suppression Advantage", [text], grids))
    if confusions:
        grids = {
            s: _grid([r for r in confusions if r["system"] == s], "truth", "decided", "files")
            for s in scores.systems
        }
        sections.append(
            Section("Scene decisions", ["Files by true scene (rows) and decision."], grids)
        )
    sections.append(_worst(scores, shown[0], scorer, items))
    if noted := [
        {key: row[key] for key in ("id", "system", "note")} for row in rows if row["note"]
    ]:
        text = f"{len(noted)} rows have a note; scores.csv has them all."
        sections.append(Section("Notes", [text], {"": noted[:LISTED_NOTES]}))
    write_page(folder / "report.html", "sections.html", title="Evaluation", sections=sections)

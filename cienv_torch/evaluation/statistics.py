"""Means with bootstrap intervals, paired comparisons and Suppression Advantage."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..metrics.decisions import suppression_advantage
from .items import NOISY, Item
from .scorer import Row

RESAMPLES = 2000
MAX_GROUPS = 24  # A column with more values than this is not a grouping.
_NOT_GROUPS = {"speech", "rir", "hrtf", "offset_s"}


def interval(values: np.ndarray) -> dict[str, float]:
    """The mean and its 95% percentile-bootstrap interval, the same on every run."""
    if len(values) < 2:
        return {
            "mean": float(values[0]) if len(values) else math.nan,
            "low": math.nan,
            "high": math.nan,
        }
    rng, count = np.random.default_rng(0), len(values)
    means = [values[rng.integers(count, size=(RESAMPLES // 10, count))].mean(1) for _ in range(10)]
    low, high = np.percentile(means, [2.5, 97.5])
    return {"mean": float(values.mean()), "low": float(low), "high": float(high)}


def in_order(values: Sequence[str]) -> list[str]:
    try:
        return sorted(values, key=float)
    except ValueError:
        return sorted(values)


class Scores:
    """A finished run's rows, and the manifest's columns to group them by."""

    def __init__(
        self,
        rows: Sequence[Row],
        items: Sequence[Item],
        metrics: Sequence[str],
        group_by: Sequence[str] | None,
    ) -> None:
        self.rows = pd.DataFrame(rows)
        self.metrics = [*metrics, *["accuracy"] * ("accuracy" in self.rows)]
        self.systems = list(dict.fromkeys(self.rows["system"]))
        ids = [item.id for item in items]
        self.columns = pd.DataFrame([item.columns for item in items], ids).fillna("")
        usable = [
            c
            for c in self.columns
            if c not in _NOT_GROUPS and 1 < self.columns[c].nunique() <= MAX_GROUPS
        ]
        if "label" in usable and "noise" in usable:
            usable.remove("noise")
        self.group_by = list(usable if group_by is None else group_by)
        # For each metric: ids by systems.
        self.tables = {
            metric: self.rows.reindex(columns=["id", "system", metric])
            .pivot(index="id", columns="system", values=metric)
            .loc[ids, self.systems]
            .astype(float)
            for metric in self.metrics
        }

    def values_of(self, column: str) -> list[str]:
        return in_order([value for value in self.columns[column].unique() if value])

    def _cells(self) -> Iterator[tuple[Row, pd.DataFrame]]:
        groups = [
            ("all", "all"),
            *((c, value) for c in self.group_by for value in self.values_of(c)),
        ]
        for (column, value), (metric, table) in itertools.product(groups, self.tables.items()):
            part = table if (column, value) == groups[0] else table[self.columns[column] == value]
            yield {"group": column, "value": value, "metric": metric}, part

    def summary(self) -> list[Row]:
        return [
            {"system": system}
            | where
            | interval(values.dropna().to_numpy())
            | {"n": int(values.count()), "missing": int(values.isna().sum())}
            for where, table in self._cells()
            for system, values in table.items()
            if where["metric"] != "accuracy" or values.count()
        ]

    def comparisons(self) -> list[Row]:
        """Each system minus each earlier one, on the files that both have."""
        rows = []
        for where, table in self._cells():
            for versus, system in itertools.combinations(self.systems, 2):
                if len(gains := (table[system] - table[versus]).dropna().to_numpy()):
                    counts = {
                        "n": len(gains),
                        "higher": int((gains > 0).sum()),
                        "lower": int((gains < 0).sum()),
                    }
                    rows.append(
                        {"system": system, "versus": versus} | where | interval(gains) | counts
                    )
        return rows

    def advantages(self) -> list[Row]:
        """By class of noise, where the manifest has labels."""
        labels = self.columns.get("label", pd.Series("", self.columns.index))
        labels = labels if labels.any() else labels + "all"
        rows: list[dict[str, Any]] = []
        for (metric, table), system in itertools.product(self.tables.items(), self.systems[1:]):
            means = table.loc[labels != "", [system, NOISY]].dropna().groupby(labels).mean()
            if len(means):
                by_class, overall = suppression_advantage(means[system], means[NOISY])
                classes = dict(zip(means.index, by_class, strict=True)) | {"all": overall}
                rows += [
                    {"system": system, "metric": metric, "class": c, "advantage": float(v)}
                    for c, v in classes.items()
                ]
        return rows

    def confusions(self) -> list[Row]:
        if "truth" not in self.rows:
            return []
        counts = self.rows.groupby(["system", "truth", "decided"]).size()
        return counts.rename("files").reset_index().to_dict("records")

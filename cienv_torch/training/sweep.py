"""One ranked table for the runs of a sweep."""

import json
import math
from pathlib import Path
from typing import Any

import yaml

from ..io.tables import write_table

ERROR_FILE = "error.txt"


def rank(folder: Path) -> list[dict[str, Any]]:
    """Writes ``ranking.csv``, best first. Runs that failed come last, with the reason."""
    rows: list[dict[str, Any]] = []
    for record in folder.glob("*/.hydra/overrides.yaml"):
        run = record.parents[1]
        row = {"run": run.name, "overrides": " ".join(yaml.safe_load(record.read_text()))}
        if (run / ERROR_FILE).exists():
            row["note"] = (run / ERROR_FILE).read_text().strip().splitlines()[-1]
        elif (run / "scores.json").exists():
            row |= json.loads((run / "scores.json").read_text())
        else:
            row["note"] = "did not finish"
        rows.append(row)
    rows.sort(key=lambda row: (-float(row.get("score", -math.inf)), row["run"]))
    rows = [{"rank": place if "score" in row else None} | row for place, row in enumerate(rows, 1)]
    scores = sorted({key for row in rows for key in row if key.startswith("valid/")})
    write_table(
        folder / "ranking.csv", rows, ["rank", "run", "score", *scores, "overrides", "note"]
    )
    return rows

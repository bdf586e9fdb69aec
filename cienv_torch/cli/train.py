"""Train or fine-tune a model, or sweep with -m. Takes Hydra overrides."""

import logging
import os
import traceback
from pathlib import Path
from typing import Any

from ..errors import InputError
from .hydra_app import plain, run_hydra
from .options import say

FAILED_SCORE = -1e9  # What a search is told of a run that failed.
_sweeps: list[Path] = []


def _job(config: Any) -> float:
    from hydra.core.hydra_config import HydraConfig
    from hydra.types import RunMode

    from ..training.run import train
    from ..training.sweep import ERROR_FILE

    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    os.chdir(hydra.runtime.cwd)  # Paths mean what they meant where the command was typed.
    if hydra.mode != RunMode.MULTIRUN:
        return train(plain(config), folder)
    (folder / ERROR_FILE).unlink(missing_ok=True)
    try:
        return train(plain(config), folder)
    except Exception as error:  # One run's fault must not end the others.
        logging.getLogger(__name__).error("%s failed: %s", folder, error)
        (folder / ERROR_FILE).write_text(
            str(error) if isinstance(error, InputError) else traceback.format_exc()
        )
        return FAILED_SCORE


class SweepWatcher:
    """A Hydra callback that refuses a sweep that cannot work, and notes its folder."""

    def on_multirun_start(self, config: Any, **_: Any) -> None:
        if "joblib" in config.hydra.launcher._target_ and config.trainer.devices != 1:
            say("cienv: the joblib launcher cannot start DDP; use the basic or submitit launcher")
            raise SystemExit(2)  # Hydra would swallow an ordinary error here.
        _sweeps.append(Path(config.hydra.sweep.dir).absolute())

    def __getattr__(self, event: str) -> Any:
        if not event.startswith("on_"):
            raise AttributeError(event)
        return lambda **_: None


def main() -> int:
    _sweeps.clear()
    status = run_hydra("train", _job)
    for folder in filter(Path.is_dir, _sweeps):
        from ..training.sweep import rank

        rows = rank(folder)
        for row in rows:
            outcome = row.get("note") or f"{row['score']:.3f}"
            say(f"{row['rank'] or '-':>3}  {outcome}  run {row['run']}: {row['overrides']}")
        say(f"The table is {folder / 'ranking.csv'}")
        status = status or int(any("note" in row for row in rows))
    return status

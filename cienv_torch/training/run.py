"""One training run, from a composed config to a checkpoint."""

import inspect
import json
import logging
from pathlib import Path
from typing import Any

import hydra
import lightning
import torch
import yaml
from lightning.pytorch.callbacks import ModelCheckpoint

from ..chain import Chain
from ..data.source import Source
from ..errors import InputError, UsageError
from ..io.files import atomic
from ..models.checkpoint import load_chain, save_chain
from ..models.registry import Spec, build_chain
from .datamodule import SceneData
from .hardware import quieten_lightning, trainer_settings
from .task import Statistics, Task
from .throughput import Throughput

Config = dict[str, Any]
_KEYS = {"name", "seed", "run_dir", "init", "threads", "model", "data", "task", "trainer", "logger"}
_LOADER_KEYS = ("batch_size", "epoch_scenes", "valid_scenes", "workers")
_CORES = torch.get_num_threads()
log = logging.getLogger(__name__)


def instantiate(settings: Config, where: str, **context: Any) -> Any:
    """Calls ``_target_`` with the settings. A misspelt or missing one is an error by name."""
    settings = dict(settings)
    target = hydra.utils.get_object(settings.pop("_target_"))
    try:
        inspect.signature(target).bind(**settings | context)
    except TypeError as error:
        raise UsageError(f"{where}: {error}") from None
    return target(**settings | context)


def _check_resumable(config: Config, folder: Path) -> None:
    """A folder goes on with its own run. Only the trainer, such as its length, may change."""
    record = folder / "config.yaml"
    if record.exists() and any(folder.glob("*/last.ckpt")):
        before = yaml.safe_load(record.read_text())
        for key in ("seed", "init", "model", "data", "task"):
            old, new = before[key], config[key]
            if key == "data":
                old, new = old | {"workers": 0}, new | {"workers": 0}
            if old != new:
                raise UsageError(
                    f"{folder} holds a run with other {key} settings; set a new run_dir"
                )
    with atomic(record) as part:
        part.write_text(yaml.safe_dump(config, sort_keys=False))


def _model_and_source(config: Config) -> tuple[Chain, Spec, Source]:
    chain, spec = load_chain(config["init"]) if config["init"] else (None, config["model"])
    settings = {k: v for k, v in config["data"].items() if k not in _LOADER_KEYS}
    for key in _LOADER_KEYS:
        if not isinstance(count := config["data"][key], int) or count < (key != "workers"):
            raise UsageError(f"data.{key} must be a positive whole number, not {count!r}")
    source = instantiate(settings, "data", sample_rate=spec.get("sample_rate", 16000))
    if spec.get("scenes") == "from_data":
        spec = spec | {"scenes": source.labels}
    return chain or build_chain(spec), spec, source


def _fit(task: Task, data: SceneData, config: Config, folder: Path) -> dict[str, float]:
    """Leaves the task's chain with its best weights, and returns their scores."""
    best = ModelCheckpoint(
        folder, "best", monitor=task.monitor, mode="max", enable_version_counter=False
    )
    last = ModelCheckpoint(folder, "last", enable_version_counter=False)
    settings = trainer_settings(config["trainer"])
    callbacks: list[lightning.Callback] = [Throughput(task.chain.sample_rate)]
    resume = folder / "last.ckpt"
    if isinstance(task, Statistics):
        settings |= {
            "max_epochs": 1,
            "max_steps": -1,
            "gradient_clip_val": None,
            "precision": "32-true",
        }
        settings["enable_checkpointing"] = False
    else:
        callbacks += [best, last]
    loggers = [
        instantiate(logger, "logger", save_dir=folder.parent, name=folder.name)
        for logger in config["logger"].values()
    ]
    trainer = instantiate(
        settings,
        "trainer",
        default_root_dir=folder,
        logger=loggers,
        callbacks=callbacks,
        use_distributed_sampler=False,
    )
    trainer.fit(task, datamodule=data, ckpt_path=resume if resume.exists() else None)
    scores = {key: float(value) for key, value in trainer.callback_metrics.items()}
    if best.best_model_path:
        task.chain.load_state_dict(load_chain(folder / "best.ckpt")[0].state_dict())
        scores |= torch.load(folder / "best.ckpt", "cpu", weights_only=True)["scores"]
    elif task.monitor not in scores:  # It was stopped before its first validation.
        scores |= trainer.validate(task, datamodule=data, verbose=False)[0]
    if trainer.is_global_zero:
        save_chain(folder.parent / "best.ckpt", task.chain, task.spec)
    return scores


def train(config: Config, folder: Path) -> float:
    """Runs the tasks in turn. Returns the last one's validation score; higher is better."""
    if unknown := sorted(set(config) - _KEYS):
        raise UsageError(
            f"unknown config key {unknown[0]!r}; choose from {', '.join(sorted(_KEYS))}"
        )
    quieten_lightning()
    # Threads that must share a core with the loader spend their time waiting for each other.
    torch.set_num_threads(config["threads"] or max(1, _CORES - config["data"]["workers"]))
    lightning.seed_everything(config["seed"], verbose=False)
    trainer_settings(config["trainer"])  # Refuses what cannot work before any data is read.
    chain, spec, source = _model_and_source(config)
    data = SceneData(source, config["seed"], *(config["data"][key] for key in _LOADER_KEYS))
    tasks = {
        name: instantiate(settings, f"task.{name}", chain=chain, spec=spec, labels=source.labels)
        for name, settings in config["task"].items()
        if settings
    }
    if not tasks:
        raise InputError("task: there is nothing to train")
    _check_resumable(config, folder)
    scores: dict[str, float] = {}
    for name, task in tasks.items():
        scores |= _fit(task.train(), data, config, folder / name)
    with atomic(folder / "scores.json") as part:
        part.write_text(json.dumps({"score": scores[task.monitor]} | scores, indent=1))
    log.info(
        "%s is %.3f; the model is %s", task.monitor, scores[task.monitor], folder / "best.ckpt"
    )
    return scores[task.monitor]

"""Making a trainer's settings work on the machine and launcher at hand."""

import ctypes
import logging
import os
import platform
import warnings
from typing import Any

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from ..errors import UsageError


def trainer_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings with ``strategy: ddp`` made concrete. What cannot work is refused."""
    settings = dict(settings)
    if settings["accelerator"] in ("gpu", "cuda") and not torch.cuda.is_available():
        raise UsageError("trainer.accelerator is gpu, and torch finds no GPU; set it to cpu")
    if settings["accelerator"] == "cpu" and settings["precision"] == "16-mixed":
        raise UsageError("a CPU has no 16-mixed precision; use bf16-mixed or 32-true")
    if settings["precision"] not in ("32-true", "bf16-mixed", "16-mixed", 32):
        raise UsageError("trainer.precision must be 32-true, bf16-mixed or 16-mixed")
    started = int(os.environ.get("SLURM_NTASKS", "1")) > 1 or "TORCHELASTIC_RUN_ID" in os.environ
    if settings["num_nodes"] > 1 and not started:
        raise UsageError(
            "several nodes need Slurm (one task a device) or torchrun to start the ranks"
        )
    if settings["strategy"] == "ddp" or settings["devices"] != 1:
        # Spawning works under every launcher, where running the command again would not.
        settings["strategy"] = DDPStrategy(
            start_method="popen" if started else "spawn",
            cluster_environment=None if started else LightningEnvironment(),
            find_unused_parameters=True,
            broadcast_buffers=False,
        )
    return settings


def quieten_lightning() -> None:
    """Drops advice that does not apply here, so that real warnings stand out."""
    for advice in ("many workers", "is not empty", "LeafSpec", "no optimizer", "broadcast_buffers"):
        warnings.filterwarnings("ignore", f".*{advice}")
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)


def keep_freed_memory() -> None:
    """Stops glibc from handing each large tensor back to the kernel, a fifth of a CPU step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)

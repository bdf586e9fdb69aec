"""Checkpoints of format 1, as format 2."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from ..dsp.control import Scan
from .plugins import ADAPTORS
from .registry import BUILT_IN, Spec, is_stage

Weights = dict[str, Tensor]

# Format 1 left out the settings that were at their defaults. These are those defaults.
_MODEL = {"sample_rate": 16000, "hop_samples": 64, "frame_samples": 512, "floor_db": -35.0}
_STAGES: dict[str, dict[str, Any]] = {
    "wavelet": {"wavelet": "sym8"},
    "logmmse": {"smoothing": 0.98},
    "gain_tables": {"smoothing": 0.98},
    "treatments": {"smoothing": 0.95, "t60_s": 0.6, "late_share": 0.06},
    "neural_suppressor": {
        "bands": 64, "width": 64, "whole_units": 128, "period_hops": 4, "spatial_cues": 0,
        "silent_start": False,
    },
    "neural_classifier": {"width": 128, "memory_s": 0.4, "margin": 0.25},
    "classifier": {"fusion": "none", "vote_frames": 20, "noise_only": False},
    "mfcc": {"window_samples": 512, "step_samples": 256, "mel_bands": 40, "coefficients": 13},
    "stimulation_features": {"memory_s": 2.0, "normalise": True},
    "gmm": {"components": 2, "covariance": "diagonal", "ridge": 1e-3, "refine_steps": 0},
    "mlp": {"hidden": [7, 7], "activation": "sigmoid"},
}  # fmt: skip
_OUR_NAMES = {
    r"^(classifier|suppressor\.planner)\.branch\.then\.stage\.(network\.)?": r"\1.",
    r"^suppressor\.planner\.blocks\.0\.": "suppressor.planner.first.",
    r"^suppressor\.planner\.blocks\.1\.": "suppressor.planner.whole.",
    r"^suppressor\.planner\.blocks\.2\.": "suppressor.planner.second.",
}
_NEVER = -40.0  # The logit of a scene that the network never learnt.


def _with_defaults(spec: Spec) -> Spec:
    stages = {key: _with_defaults(value) for key, value in spec.items() if is_stage(value)}
    return _STAGES.get(spec.get("stage", ""), {}) | spec | stages


def _users_stages(spec: Spec, prefix: str = "") -> list[str]:
    """The weights' prefix for each stage that now sits in an adaptor."""
    found = []
    for key, value in spec.items():
        if is_stage(value) and value["stage"] in BUILT_IN:
            found += _users_stages(value, f"{prefix}{key}.")
        elif is_stage(value) and key in ADAPTORS:
            found.append(f"{prefix}{key}.")
    return found


def _renamed(name: str, users_stages: list[str]) -> str:
    for old, new in _OUR_NAMES.items():
        if not name.startswith(tuple(users_stages)):
            name = re.sub(old, new, name)
    for prefix in users_stages:
        if name.startswith(prefix):
            name = f"{prefix}own.{name.removeprefix(prefix)}"
    return name.replace(".branch.then.stage.", ".slow.stage.")


def _mend_classifier(scenes: list[str], weights: Weights) -> None:
    """Format 1 had no output for the last scene, taking it for silence whatever its name."""
    if scenes[-1] == "silence":
        return
    weight, bias = weights["classifier.head.weight"], weights["classifier.head.bias"]
    learnt = [scene != "silence" for scene in scenes]
    weights["classifier.head.weight"] = torch.cat([weight, 0 * weight[:1]])[learnt]
    weights["classifier.head.bias"] = torch.cat([bias, bias.new_tensor([_NEVER])])[learnt]


def from_format_1(spec: Spec, weights: Weights) -> tuple[Spec, Weights]:
    spec = _MODEL | _with_defaults(spec) | {"ears_apart": False}
    scenes, users_stages = spec.get("scenes", ["unknown"]), _users_stages(spec)
    weights = {_renamed(name, users_stages): value for name, value in weights.items()}
    if (spec.get("classifier") or {}).get("stage") == "neural_classifier":
        _mend_classifier(scenes, weights)
    if (spec.get("suppressor") or {}).get("stage") == "treatments":  # It went by parts of names.
        spec["suppressor"] |= {
            "noisy": [scene for scene in scenes if "noise" in scene],
            "reverberant": [scene for scene in scenes if "reverb" in scene],
        }
    return spec, weights


def with_scans(weights: Weights, chain: nn.Module) -> Weights:
    """Renames format 1's weights inside a user's `Scan`, which only the built chain can locate."""
    for name, module in chain.named_modules():
        if isinstance(module, Scan):
            old, new = rf"^{re.escape(name)}\.step\.", f"{name}.steps.rule."
            weights = {re.sub(old, new, key): value for key, value in weights.items()}
    return weights

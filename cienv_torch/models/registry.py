"""Building a chain from plain settings. Only registered stages can be built."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from torch import nn

from ..chain import Chain
from ..errors import InputError
from ..implant.ears import Ears
from ..implant.map import Map, make_map

Spec = dict[str, Any]
Factory = TypeVar("Factory", bound=Callable[..., nn.Module])

MAX_SIZE, MAX_ITEMS, MAX_SCENES = 2048, 16, 256  # So that a stranger's file cannot fill memory.
_BUILT_IN = {
    "ace": "implant.ace:ACE",
    "wavelet": "implant.wavelet:WaveletStrategy",
    "logmmse": "suppress.logmmse:LogMMSE",
    "gain_tables": "suppress.tables:GainTables",
    "treatments": "suppress.treatments:Treatments",
    "neural_suppressor": "suppress.neural:NeuralSuppressor",
    "neural_classifier": "scene.neural:NeuralClassifier",
    "classifier": "scene.classifier:FeatureClassifier",
    "mfcc": "dsp.mfcc:MFCC",
    "stimulation_features": "scene.stimulation_features:StimulationFeatures",
    "gmm": "scene.gmm:GMM",
    "svm": "scene.svm:SVM",
    "mlp": "scene.mlp:MLP",
}
_registered: dict[str, Callable[..., nn.Module]] = {}


def register(name: str) -> Callable[[Factory], Factory]:
    """A class decorator that lets configs and checkpoints ask for ``stage: name``."""
    if name in _BUILT_IN:
        raise InputError(f"the stage name {name!r} is taken")

    def add(factory: Factory) -> Factory:
        _registered[name] = factory
        return factory

    return add


def _factory(name: str) -> Callable[..., nn.Module]:
    if name in _BUILT_IN:
        module, _, attribute = _BUILT_IN[name].partition(":")
        return getattr(importlib.import_module(f"cienv_torch.{module}"), attribute)
    # The user names these modules; a checkpoint never does.
    for plugin in filter(None, os.environ.get("CIENV_PLUGINS", "").split(",")):
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            importlib.import_module(plugin.strip())
        except ModuleNotFoundError as error:
            raise InputError(f"CIENV_PLUGINS: {error}") from None
    if name not in _registered:
        raise InputError(
            f"the stage {name!r} is not registered; name its module in CIENV_PLUGINS, or choose "
            f"from {', '.join([*_BUILT_IN, *_registered])}"
        )
    return _registered[name]


def build_stage(spec: Mapping[str, Any], /, **context: Any) -> Any:
    """Builds ``{"stage": name, ...}``, adding whatever of ``context`` its constructor names.

    A nested spec arrives as a function that builds it, to which the parent adds context.
    """
    settings = dict(spec)
    name = str(settings.pop("stage", None))
    factory = _factory(name)
    accepted = inspect.signature(factory).parameters
    if unknown := [key for key in settings if key not in accepted]:
        raise InputError(f"the stage {name!r} has no setting {unknown[0]!r}")
    for key, value in settings.items():
        numbers = value if isinstance(value, list) else [value]
        large = len(numbers) > MAX_ITEMS or any(
            isinstance(n, int) and n > MAX_SIZE for n in numbers
        )
        if large and name in _BUILT_IN:
            raise InputError(f"{name}.{key} is past the limit of {MAX_SIZE}, or {MAX_ITEMS} items")
        if isinstance(value, Mapping) and "stage" in value:
            settings[key] = lambda _spec=value, **more: build_stage(_spec, **context | more)
    return factory(**{key: value for key, value in context.items() if key in accepted} | settings)


def build_chain(spec: Spec, maps: Sequence[Map] = ()) -> Chain:
    """A chain with fresh weights. ``maps`` holds none (the model's own), one, or left and right."""
    settings: Spec = {"sample_rate": 16000, "hop_samples": 64, "frame_samples": 512} | spec
    if not 16000 <= settings["sample_rate"] <= 48000:
        raise InputError("a model's sample_rate must be from 16000 to 48000")
    if not -100 <= settings.get("floor_db", 0) <= 0:
        raise InputError("floor_db must be from -100 to 0")
    if len(settings.get("scenes", ())) > MAX_SCENES:
        raise InputError(f"a model has more scenes than the limit of {MAX_SCENES}")
    parts = {key: settings.pop(key, None) for key in ("classifier", "suppressor")}
    strategy = settings.pop("strategy", None) or {"stage": "ace"}
    own_map = make_map(**settings.pop("map", None) or {})
    if unknown := [key for key in settings if key not in inspect.signature(Chain).parameters]:
        raise InputError(f"a model has no setting {unknown[0]!r}")
    hop, frame = settings["hop_samples"], settings["frame_samples"]
    if hop not in (64, 128, 256) or not 2 * hop <= frame <= 2048 or frame % hop:
        raise InputError(
            "hop_samples must be 64, 128 or 256, and frame_samples two or more hops, up to 2048"
        )
    context = {
        "sample_rate": settings["sample_rate"],
        "hop_samples": hop,
        "bins": frame // 2 + 1,
        "scenes": settings.setdefault("scenes", ["unknown"]),
    }
    delay = hop if parts["suppressor"] else 0
    ears = [build_stage(strategy, **context, map=m, delay_samples=delay) for m in maps or [own_map]]
    stages = {key: build_stage(part, **context) for key, part in parts.items() if part}
    return Chain(Ears(ears), **stages, **settings)

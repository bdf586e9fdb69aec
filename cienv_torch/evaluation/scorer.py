"""Scoring one item for several systems. It runs in the worker processes."""

import functools
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..errors import InputError
from ..io.audio import AudioFile, read_audio
from ..metrics.audio import PESQ_PIECE_S, RATE_HZ, Unscorable
from ..metrics.decisions import utterance_scene
from ..metrics.scoring import Reference
from ..runtime.processor import Processor, load
from .items import CLEAN, NOISY, Item

MAX_SECONDS = 600
Row = dict[str, Any]
_CONDITION_SCENES = {
    "quiet": "speech",
    "noise": "speech_noise",
    "reverb": "speech_reverb",
    "both": "speech_noise_reverb",
}


@functools.cache
def _processor(model: str, fingerprint: str) -> Processor:
    processor = load(model)
    processor.graph_from_s = 0  # One engine for every file, however the corpus is split up.
    return processor


def _read(path: Path) -> np.ndarray:
    file = AudioFile(path)
    if file.stated_s > MAX_SECONDS:
        raise Unscorable(f"{path.name} is longer than the limit of {MAX_SECONDS} s; cut it up")
    if file.channels > 2:
        raise Unscorable(f"{path.name} has more than two channels")
    return read_audio(path, RATE_HZ)


def true_scene(item: Item, scenes: list[str]) -> str:
    """The item's label that this model can decide, if it has one."""
    scene, condition, label = (
        item.columns.get(key, "").lower() for key in ("scene", "condition", "label")
    )
    return next((s for s in (scene, _CONDITION_SCENES.get(condition), label) if s in scenes), "")


@dataclass(frozen=True)
class Scorer:
    """``models`` gives each of our systems its name or path, and a fingerprint of its weights."""

    models: dict[str, tuple[str, str]]
    metrics: tuple[str, ...]
    input_gain_db: float

    def key(self, item: Item, system: str) -> str:
        """Changes whenever the row would: with the files, the weights, a label or a setting."""
        sources = [CLEAN, NOISY if system in self.models else system]
        paths = [path for source in sources for path in item.files[source]]
        files = [(p.name, p.exists() and (p.stat().st_size, p.stat().st_mtime_ns)) for p in paths]
        weights = self.models.get(system, ("", ""))[1]
        facts = [
            __version__,
            item.id,
            item.columns,
            system,
            weights,
            files,
            self.metrics,
            self.input_gain_db,
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]

    def reference(self, item: Item) -> Reference:
        return Reference(_read(item.file(CLEAN)), self.input_gain_db)

    def output(self, item: Item, system: str, reference: Reference) -> tuple[np.ndarray, Row]:
        """The system's audio in step with the reference, and what else there is to say of it."""
        audio, delay = reference.align(_read(item.file(NOISY if system in self.models else system)))
        facts: Row = {"notes": [f"aligned by {delay} samples"] * bool(delay)}
        if system in self.models:
            processor = _processor(*self.models[system])
            result = processor.process(audio, RATE_HZ, input_gain_db=self.input_gain_db)
            audio = result.enhanced
            if truth := true_scene(item, processor.scenes):
                decided = utterance_scene(result.scene, processor.scenes)
                facts |= {"truth": truth, "decided": decided, "accuracy": float(decided == truth)}
        return audio, facts

    def __call__(self, item: Item, systems: list[str]) -> list[Row]:
        rows, reference = [], None
        for system in systems:
            row: Row = {"key": self.key(item, system), "id": item.id, "system": system}
            try:
                reference = reference or self.reference(item)
                audio, facts = self.output(item, system, reference)
                scores, reasons = reference.score(audio, self.metrics)
                notes = facts.pop("notes") + reasons
                if "pesq" in scores and audio.shape[1] > PESQ_PIECE_S * RATE_HZ:
                    notes.append(f"pesq is the mean over pieces of up to {PESQ_PIECE_S} s")
                row |= facts | scores | {"note": "; ".join(notes)}
            except (Unscorable, InputError) as reason:
                row |= {"note": str(reason), "failed": isinstance(reason, InputError)}
            rows.append(row)
        return rows

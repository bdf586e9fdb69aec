"""Scenes labelled by their class of noise, for classifiers and gain tables."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ..errors import InputError
from .corpus import (
    SPLITS,
    Pool,
    Recording,
    assign_splits,
    excerpt,
    in_split,
    list_recordings,
    load_corpus,
    measured,
    source_in,
)
from .hrtf import load_head
from .mix import mix, spatialise
from .source import Batch, Draw, Source

DIRECTIONS = 6  # Independent stretches of one recording, which together make a diffuse field.
HEAD_TAPS = 256
log = logging.getLogger(__name__)


def _class_splits(
    recordings: list[Recording], name: str, halves: bool
) -> dict[str, list[Recording]]:
    if halves:
        parts = {"train": (0.0, 0.5), "valid": (0.0, 0.5), "test": (0.5, 1.0)}
        return {split: [replace(r, part=part) for r in recordings] for split, part in parts.items()}
    if not recordings[0].split:
        recordings = assign_splits(recordings, name)
    splits = {split: in_split(recordings, split) for split in SPLITS}
    if not splits["train"]:
        raise InputError(f"the class {name!r} has no recording in the train split")
    if not splits["valid"]:
        log.warning("%s has no valid recording: the last fifth of each train one stands in", name)
        splits["valid"] = [replace(r, part=(0.8, 1.0)) for r in splits["train"]]
        splits["train"] = [replace(r, part=(0.0, 0.8)) for r in splits["train"]]
    return splits


class Classes(Source):
    """``noise`` is a folder with one folder a class, or a manifest with a ``label`` column.

    With ``speech``, a talker ahead is mixed in. With ``hrtf`` there are two ears, for a share
    ``head_share`` through a head and otherwise as plain stereo. The layout never depends on the
    class. ``halves`` trains on the first half of every recording and tests on the second.
    """

    def __init__(
        self,
        sample_rate: int,
        root: Path | None = None,
        noise: Path | None = None,
        speech: Path | None = None,
        hrtf: Path | None = None,
        classes: Sequence[str] | None = None,
        seconds: float = 4.0,
        snr_db: Sequence[float] = (-5.0, 15.0),
        head_share: float = 0.5,
        halves: bool = False,
    ) -> None:
        noise = source_in(root, noise, "noise")
        if noise is None:
            raise InputError("no noise: set data.noise to a folder with one folder a class")
        recordings = list_recordings(noise, "noise")
        folders = (
            [p.name for p in noise.iterdir() if p.is_dir() and p.name[0] != "."]
            if noise.is_dir()
            else []
        )
        names = list(classes or sorted({*folders, *(r.label for r in recordings)}))
        if "" in names or len(names) < 2:
            raise InputError(
                f"{noise}: every file needs a class (its folder or label), of two or more"
            )
        if empty := [name for name in names if all(r.label != name for r in recordings)]:
            raise InputError(f"{noise}: no audio for the class {', '.join(empty)}")
        super().__init__(sample_rate, seconds, names)
        recordings = measured(r for r in recordings if r.label in names)
        by_class = [
            _class_splits([r for r in recordings if r.label == n], n, halves) for n in names
        ]
        self.noises = {split: [Pool(each[split], 0.5) for each in by_class] for split in SPLITS}
        talkers = load_corpus(source_in(root, speech, "speech"), "speech")
        self.speech = {s: Pool(in_split(talkers, s) or in_split(talkers, "train")) for s in SPLITS}
        heads = load_corpus(source_in(root, hrtf, "hrtf"), "hrtf")
        self.heads = {
            s: Pool(in_split(heads, "train" if halves else s) or heads, 0) for s in SPLITS
        }
        self.snr_db, self.head_share = snr_db, head_share

    def _layout(self, rng: Generator, split: str) -> tuple[np.ndarray, np.ndarray]:
        """Responses of the talker (ears, taps) and of the noise (sources, ears, taps)."""
        if not self.heads[split]:
            return np.ones((1, 1)), np.ones((1, 1, 1))
        responses = np.zeros((1 + DIRECTIONS, 2, HEAD_TAPS))
        azimuths_deg = np.r_[0, (np.arange(DIRECTIONS) + rng.random()) * 360 / DIRECTIONS]
        if rng.random() < self.head_share:
            head = load_head(self.heads[split].draw(rng).path, self.sample_rate)
            measured_taps = head.towards(azimuths_deg)[..., :HEAD_TAPS]
            responses[..., : measured_taps.shape[-1]] = measured_taps
        else:
            responses[..., 0] = 1 + rng.random() * np.sin(np.radians(azimuths_deg))[:, None] * [
                1,
                -1,
            ]
        return responses[0], responses[1:]

    def draw(self, rng: Generator, split: str) -> Draw:
        label = int(rng.integers(len(self.labels)))
        if not self.noises[split][label]:
            raise InputError(
                f"the class {self.labels[label]!r} has no recording in the {split} split"
            )
        talker, field = self._layout(rng, split)
        audio = self.noises[split][label].draw(rng).audio(self.sample_rate)
        speech = np.zeros(self.samples, np.float32)
        if self.speech[split]:
            speech = excerpt(
                self.speech[split].draw(rng).audio(self.sample_rate), self.samples, rng
            )
        return {
            "speech": speech[None],
            "talker": talker,
            "noise": np.stack([excerpt(audio, self.samples, rng) for _ in field]),
            "field": field,
            "snr_db": rng.uniform(min(self.snr_db), max(self.snr_db)),
            "label": label,
        }

    def render(self, drawn: Batch) -> Batch:
        noise = spatialise(drawn["noise"], drawn["field"])
        mixture = mix(drawn["speech"], drawn["talker"], noise, drawn["snr_db"], self.sample_rate)
        return mixture._asdict() | {"label": drawn["label"]}

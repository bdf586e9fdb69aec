"""Random listening scenes, for training a suppressor and its classifier together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..errors import InputError
from ..io.audio import resample
from ..scene.neural import SCENES
from . import synthetic
from .alarms import warning_sound
from .augment import KNOTS, equalise
from .corpus import Pool, Recording, excerpt, in_split, load_corpus, source_in
from .maskers import babble, generated_noise, unit
from .mix import early_part, mix, under_speech
from .rooms import simulated_room
from .source import Batch, Draw, Source

DRY_LATE_SHARE = 0.006  # A room with less late energy than this (C50 of 22 dB) counts as dry.


class _Material:
    """One split's recordings."""

    def __init__(
        self, split: str, speech: list[Recording], noise: list[Recording], rirs: list[Recording]
    ) -> None:
        noise = in_split(noise, split)
        self.speech = Pool(in_split(speech, split))
        self.music = Pool([r for r in noise if r.label == "music"], 0)
        self.alarms = Pool([r for r in noise if r.label == "alarm"], 0)
        # Named places are few and are what wearers meet, so they count as much as all the rest.
        self.places = Pool([r for r in noise if r.label not in ("music", "alarm", "misc")], 0.5)
        self.misc = Pool([r for r in noise if r.label == "misc"], 0.7)
        self.rooms = Pool(in_split(rirs, split), 0)


class Scenes(Source):
    """Speech, noise, rooms, music and warning sounds. The last two belong to the target.

    Each of ``speech``, ``noise`` and ``rir`` is a folder or a manifest, by default the one of that
    name in ``root``. Noise labelled ``music`` or ``alarm`` is to be kept, and so is any whose file
    name holds one of ``alarm_names``. ``shares`` says how often each scene is drawn.
    """

    def __init__(
        self,
        sample_rate: int,
        shares: Mapping[str, float],
        root: Path | None = None,
        speech: Path | None = None,
        noise: Path | None = None,
        rir: Path | None = None,
        generated_speech: bool = False,
        seconds: float = 4.0,
        snr_db: Sequence[float] = (-7.0, 13.0),
        simulated_rooms: int = 1000,
        warning_share: float = 0.09,
        alarm_names: Sequence[str] = (),
    ) -> None:
        super().__init__(sample_rate, seconds, SCENES)
        speech = source_in(root, speech, "speech")
        if speech is None and not generated_speech:
            raise InputError("no speech: set data.speech, or data.root to a folder that holds it")
        noises = [
            replace(r, label="alarm") if any(name in r.path.name for name in alarm_names) else r
            for r in load_corpus(source_in(root, noise, "noise"), "noise")
        ]
        corpora = (
            load_corpus(speech, "speech"),
            noises,
            load_corpus(source_in(root, rir, "rir"), "rir"),
        )
        self.material = {split: _Material(split, *corpora) for split in ("train", "valid", "test")}
        if speech and not (self.material["train"].speech and self.material["valid"].speech):
            raise InputError(f"{speech}: both the train and the valid split need speech")
        self.shares = np.array([shares.get(scene, 0) for scene in SCENES]) / sum(shares.values())
        self.snr_db, self.simulated_rooms, self.warning_share = (
            snr_db,
            simulated_rooms,
            warning_share,
        )

    def _stretch(self, pool: Pool, rng: Generator, slowest: float, fastest: float) -> np.ndarray:
        speed = float(np.exp(rng.uniform(np.log(slowest), np.log(fastest))))
        audio = pool.draw(rng).audio(self.sample_rate)
        return unit(excerpt(audio, self.samples, rng, speed if rng.random() < 0.65 else 1.0))

    def _speech(self, rng: Generator, material: _Material, vary: bool) -> tuple[np.ndarray, int]:
        if not material.speech:
            return unit(synthetic.voice(rng, self.samples, self.sample_rate)), 0
        # Slower than this would leave the top electrodes with nothing to learn from.
        speech = self._stretch(material.speech, rng, *((0.9, 1.16) if vary else (1, 1)))
        onset = int(rng.uniform(0, 0.2) * self.samples) if rng.random() < 0.5 else 0
        return speech * ((np.arange(self.samples, dtype=np.float32) - onset) / 160).clip(
            0, 1
        ), onset

    def _babble(self, rng: Generator, material: _Material) -> np.ndarray:
        talkers = int(rng.integers(4, 13))
        return unit(babble(rng, self.samples, self.sample_rate, material.speech, talkers))

    def _noise(self, rng: Generator, material: _Material, vary: bool) -> np.ndarray:
        shares = {
            "places": 0.39 * bool(material.places),
            "misc": 0.24 * bool(material.misc),
            "babble": 0.14 * bool(material.speech),
            "speech-shaped": 0.05 * bool(material.speech),
            "coloured": 0.11,
            "clatter": 0.07,
        }
        kind = rng.choice(list(shares), p=np.array(list(shares.values())) / sum(shares.values()))
        if kind == "babble":
            return self._babble(rng, material)
        if kind == "speech-shaped":
            return unit(generated_noise(kind, rng, self.samples, self.sample_rate, material.speech))
        if kind in ("coloured", "clatter"):
            make = synthetic.clatter if kind == "clatter" else synthetic.coloured_noise
            return unit(make(rng, self.samples, self.sample_rate))
        noise = self._stretch(getattr(material, kind), rng, *((0.7, 1.45) if vary else (1, 1)))
        return noise[::-1] if vary and rng.random() < 0.2 else noise

    def _music(self, rng: Generator, material: _Material) -> np.ndarray:
        made = unit(synthetic.music(rng, self.samples, self.sample_rate))
        if not material.music or rng.random() < 0.35:
            return made
        return self._stretch(material.music, rng, 0.6, 1.6) + made * (rng.random() < 0.3)

    def _warning(self, rng: Generator, material: _Material) -> np.ndarray:
        if rng.random() < 0.1:  # A ringtone.
            sound = unit(synthetic.music(rng, self.samples, self.sample_rate))
        elif material.alarms and rng.random() < 0.28:
            sound = self._stretch(material.alarms, rng, 0.6, 1.7)
        else:
            sound = warning_sound(rng, self.samples, self.sample_rate)
        start = rng.uniform(-0.5, 0.5) * self.samples
        # One that sounds only briefly must pass from its first moment.
        end = max(start, 0) + rng.uniform(0.1, 0.4) * self.samples if rng.random() < 0.2 else np.inf
        position = np.arange(self.samples)
        return sound * ((position >= start) & (position < end))

    def _room(self, rng: Generator, material: _Material, split: str) -> np.ndarray:
        if material.rooms and (rng.random() < 0.25 or not self.simulated_rooms):
            speed = rng.uniform(0.9, 1.6) if split == "train" else 1  # Scales the room's size.
            response = material.rooms.draw(rng).audio(self.sample_rate)
            return resample(response, speed, 1.0)
        if self.simulated_rooms:
            return simulated_room(split, int(rng.integers(self.simulated_rooms)), self.sample_rate)
        return np.zeros(1, np.float32)

    def draw(self, rng: Generator, split: str) -> Draw:
        material, vary = self.material[split], split == "train"
        scene = SCENES[rng.choice(len(SCENES), p=self.shares)]
        speech = noise = kept = np.zeros(self.samples, np.float32)
        rooms, onset = np.zeros((2, 1, self.sample_rate), np.float32), 0
        snr_db = rng.uniform(min(self.snr_db), max(self.snr_db)) + (
            rng.uniform(0, 10) if rng.random() < 0.15 else 0
        )
        kept_db = rng.uniform(-8, 8)
        if "speech" in scene:
            speech, onset = self._speech(rng, material, vary)
        else:
            snr_db = rng.uniform(-3, 6)
        if scene == "music":
            kept, kept_db = self._music(rng, material), 0.0
        elif rng.random() < (0.75 if scene == "noise" else self.warning_share):
            kept = self._warning(rng, material)
        if "noise" in scene:
            if "speech" in scene and material.music and rng.random() < 0.02:
                noise = self._stretch(material.music, rng, 0.6, 1.6)
            elif kept.any() and material.speech and rng.random() < 0.3:
                noise = self._babble(rng, material)  # Where a warning is the hardest to tell.
            else:
                noise = self._noise(rng, material, vary)
            if vary and rng.random() < 0.4:
                noise = noise + self._noise(rng, material, vary) * np.float32(rng.uniform(0.2, 1))
            if scene == "noise" and kept.any() and rng.random() < 0.5:
                snr_db += rng.uniform(10, 100)  # A warning in a quiet place.
        echoing = rng.random() < (0.55 if kept.any() else 0.3)  # Warnings often come from afar.
        for room, wanted in zip(rooms, ("reverb" in scene, echoing), strict=True):
            if wanted:
                response = self._room(rng, material, split)[: self.sample_rate]
                room[0, : len(response)] = response
        spread_db = np.array([[2.5], [5.0]]) * vary * rng.uniform(0, 1.5, (2, 1))
        return {
            "speech": speech[None],
            "noise": noise[None],
            "kept": kept[None],
            "room": rooms[0],
            "noise_room": rooms[1],
            "colour_db": spread_db * rng.normal(size=(2, KNOTS)),
            "snr_db": snr_db,
            "kept_db": kept_db,
            "label": SCENES.index(scene),
            "onset": onset,
            "padding": int(rng.integers(4000)) if vary and rng.random() < 0.4 else 0,
        }

    def render(self, drawn: Batch) -> Batch:
        speech_db, noise_db = drawn["colour_db"].unbind(1)
        # Filtering smears rounding noise into digital silence, which should stay what it is.
        speech = equalise(drawn["speech"], speech_db) * (drawn["speech"] != 0)
        noise = equalise(drawn["noise"], noise_db, drawn["noise_room"])
        mixture = mix(speech, drawn["room"], noise, drawn["snr_db"], self.sample_rate)
        kept = drawn["kept"].clone()
        if len(rows := kept.flatten(1).any(1).nonzero()[:, 0]):
            kept[rows] = equalise(kept[rows], noise_db[rows], drawn["noise_room"][rows])
        kept = under_speech(kept, drawn["kept_db"])
        # Any scene may begin out of digital silence. If only clean speech did, that would be a cue.
        begun = torch.arange(self.samples, device=kept.device) >= drawn["padding"][:, None, None]
        return {
            "noisy": (mixture.noisy + kept) * begun,
            "clean": (mixture.clean + kept) * begun,
            "kept": kept * begun,
            "label": self._heard_label(drawn["label"], drawn["room"]),
            "onset": drawn["onset"],
            "speech": drawn["label"] < SCENES.index("noise"),
        }

    def _heard_label(self, label: Tensor, room: Tensor) -> Tensor:
        """Takes ``reverb`` off the label where the room, such as a booth, has next to none."""
        early, _ = early_part(room, self.sample_rate)
        dry = (room - early).square().sum((1, 2)) <= DRY_LATE_SHARE * room.square().sum((1, 2))
        undone = torch.tensor([SCENES.index(s.removesuffix("_reverb")) for s in SCENES])
        return torch.where(dry, undone.to(label.device)[label], label)

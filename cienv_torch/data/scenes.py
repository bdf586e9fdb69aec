"""Random listening scenes, for training a suppressor, its classifier and a beamformer together."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..errors import InputError
from ..io.audio import resample
from ..scene.base import SCENES
from ..spatial.layout import MICS
from .augment import KNOTS, colour_curve, equalise
from .corpus import SPLITS, Pool, by_role, in_split, load_corpus, source_in
from .hrtf import Head, load_head
from .mix import SPEECH_RMS, early_part, mix, under_speech
from .placing import hear, place
from .rooms import simulated_room
from .sounds import Sounds, pick
from .source import Batch, Draw, Source
from .spheres import modelled_head

DRY_LATE_SHARE = 0.006  # A room with less late energy than this (C50 of 22 dB) counts as dry.
# Front microphones first. A batch takes one of each layout's choices.
LAYOUTS: dict[str, list[tuple[str, ...]]] = {
    "one": [()],
    "front_rear": [("LF", "LR"), ("RF", "RR")],
    "ears": [("LF", "RF")],
    "four": [MICS],
}
LAYOUT_SHARES = {"one": 0.29, "front_rear": 0.3, "ears": 0.03, "four": 0.38}
# Our own choices: the shares of the noisy scenes with each condition.
EASY, WINDY, MUSIC_AS_NOISE, TWO_NOISES, HUM_ALONE = 0.22, 0.06, 0.01, 0.4, 0.55
RIVALS = {"one": 0.07, "head": 0.55}  # One microphone cannot choose, so there it keeps both.
SPEECH_COLOUR_DB, NOISE_COLOUR_DB = 2.5, 5.0
ONE_MICROPHONE_DRY_S = 0.02  # Its target's reflections. It cannot tell earlier ones from the voice.
AFTER_A_PAUSE = 0.2  # The share of talkers who begin late, with the start of a word.


def _amplitude(snr_db: Tensor) -> Tensor:
    return SPEECH_RMS * 10 ** (-snr_db / 20)


def _pause(speech: np.ndarray) -> int:
    """The end of the softest 64 ms in the first half."""
    power = np.square(speech[: len(speech) // 2048 * 1024]).reshape(-1, 1024).sum(1)
    return 1024 * int(power.argmin() + 1) if len(power) else 0


class Scenes(Source):
    """Speech, noise, wind, rooms, music and warning sounds. The last two belong to the target.

    Each of ``speech``, ``noise`` and ``rir`` is a folder or a manifest, by default the one of that
    name in ``root``. Noise labelled ``music`` or ``alarm`` is to be kept, and so is any whose file
    name holds one of ``alarm_names``, and all of ``tunes``. ``shares`` says how often each scene is
    drawn, and ``layouts`` how often a batch has each of `LAYOUTS`: by default all of them for a
    model that ``beamforms``, and else one microphone. Several microphones are heard through
    ``modelled_heads``, or through the SOFA file ``hrtf``.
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
        layouts: Mapping[str, float] | None = None,
        beamforms: bool = False,
        modelled_heads: int = 1000,
        hrtf: Path | None = None,
        hrtf_mics: Sequence[str] | None = None,
        tunes: Path | None = None,
    ) -> None:
        super().__init__(sample_rate, seconds, SCENES)
        speech = source_in(root, speech, "speech")
        if speech is None and not generated_speech:
            raise InputError("no speech: set data.speech, or data.root to a folder that holds it")
        talkers, noises, rirs, ringtones = (
            load_corpus(speech, "speech"),
            load_corpus(source_in(root, noise, "noise"), "noise"),
            load_corpus(source_in(root, rir, "rir"), "rir"),
            load_corpus(tunes, "noise"),
        )
        self.corpora = [talkers, noises, rirs, *[ringtones] * bool(tunes)]
        roles = by_role(noises, alarm_names) | {"tune": ringtones}
        self.sounds = {s: Sounds(s, talkers, roles, self.samples, sample_rate) for s in SPLITS}
        self.rooms = {split: Pool(in_split(rirs, split), 0) for split in SPLITS}
        if speech and not (self.sounds["train"].talkers and self.sounds["valid"].talkers):
            raise InputError(f"{speech}: both the train and the valid split need speech")
        layouts = layouts or (LAYOUT_SHARES if beamforms else {"one": 1})
        for key, given, known in (("shares", shares, SCENES), ("layouts", layouts, LAYOUTS)):
            if set(given) - set(known) or min(given.values()) < 0 or not any(given.values()):
                raise InputError(
                    f"data.{key}: give a share from 0 up to some of {', '.join(known)}"
                )
        self.shares, self.snr_db, self.warning_share = shares, snr_db, warning_share
        self.simulated_rooms, self.modelled_heads = simulated_rooms, modelled_heads
        self.head = hrtf and load_head(Path(hrtf), sample_rate, tuple(hrtf_mics or ()) or None)
        self.mics = self.head.mics if self.head else MICS
        self.layouts = self._worn(layouts)
        self.at_heads = any(self.layouts)

    def _worn(self, shares: Mapping[str, float]) -> dict[tuple[str, ...], float]:
        """The share of each choice of microphones that the head has."""
        worn: dict[tuple[str, ...], float] = {}
        for name, share in shares.items():
            choices = [mics for mics in LAYOUTS[name] if set(mics) <= set(self.mics)]
            worn |= {mics: share / len(choices) for mics in choices if share}
        if self.head and not any(worn):
            raise InputError(
                f"data.hrtf has the microphones {','.join(self.mics)}, and no layout of several in "
                "data.layouts fits them"
            )
        return {mics: share / sum(worn.values()) for mics, share in worn.items()}

    def _room(self, rng: Generator, split: str, wanted: bool) -> np.ndarray:
        """One microphone's, as (1, a second), and all zeros for none."""
        response = np.zeros(1, np.float32)
        if wanted and self.rooms[split] and (rng.random() < 0.25 or not self.simulated_rooms):
            speed = rng.uniform(0.9, 1.6) if split == "train" else 1  # Scales the room's size.
            response = resample(self.rooms[split].draw(rng).audio(self.sample_rate), speed, 1.0)
        elif wanted and self.simulated_rooms:
            number = int(rng.integers(self.simulated_rooms))
            response = simulated_room(split, number, self.sample_rate)
        return np.pad(response, (0, self.sample_rate))[None, : self.sample_rate]

    def _head(self, rng: Generator, split: str) -> Head:
        number = int(rng.integers(self.modelled_heads))
        return self.head or modelled_head(split, number, self.sample_rate)

    def _masker(
        self, rng: Generator, sounds: Sounds, scene: str, warns: bool
    ) -> tuple[np.ndarray, str]:
        """The noise of a noisy scene, and its kind."""
        if "speech" in scene and sounds.pools["music"] and rng.random() < MUSIC_AS_NOISE:
            return sounds.recorded_music(rng), "music"
        if scene == "noise" and not warns and rng.random() < HUM_ALONE:
            return sounds.hum(rng), "hum"  # It is easily taken for a horn or for music.
        if warns and sounds.talkers and rng.random() < 0.3:
            return sounds.babble(rng), "babble"  # Where a warning is the hardest to tell.
        noise, kind = sounds.noise(rng)
        if sounds.vary and rng.random() < TWO_NOISES:
            return noise + sounds.noise(rng)[0] * np.float32(rng.uniform(0.2, 1)), "mixed"
        return noise, kind

    def _rivals(self, rng: Generator, sounds: Sounds, scene: str) -> Draw:
        """Competing talkers, which one microphone meets less often than a head does."""
        chance = rng.random() if "speech_noise" in scene and sounds.talkers else 1.0
        count = int(rng.integers(1, 3)) * (chance < RIVALS["head" if self.at_heads else "one"])
        rivals = np.zeros((2 if self.at_heads else 1, self.samples), np.float32)
        for rival in rivals[:count]:
            rival[:] = sounds.speech(rng)
        return {
            "rivals": rivals,
            "rival_for_one": chance < RIVALS["one"] and count > 0,
            # Against the talkers: the noise is faint, or about as loud.
            "noise_db": rng.uniform(-30, -12) if rng.random() < 0.5 else rng.uniform(-8, 5),
        }

    def draw(self, rng: Generator, split: str) -> Draw:
        sounds, scene = self.sounds[split], pick(rng, self.shares)
        speech = noise = kept = np.zeros(self.samples, np.float32)
        snr_db, kept_db, onset = rng.uniform(-3, 6), rng.uniform(-8, 8), 0
        if "speech" in scene:
            snr_db = rng.uniform(min(self.snr_db), max(self.snr_db))
            snr_db += rng.uniform(0, 14) * (rng.random() < EASY)
            onset = int(rng.uniform(0, 0.25) * self.samples) * (rng.random() < 0.5)
            speech = sounds.speech(rng, 0.3 if scene == "speech" else 0.04)
            onset = _pause(speech) if rng.random() < AFTER_A_PAUSE else onset
            speech = speech * ((np.arange(self.samples, dtype=np.float32) - onset) / 160).clip(0, 1)
        quiet_place = scene == "noise" and rng.random() < 0.25
        if scene == "music":
            kept, kept_db = sounds.music(rng), 0.0
        elif quiet_place:  # A tune there would be music, and must not be labelled otherwise.
            kept = sounds.warning(rng, tune_share=0)
        elif rng.random() < (0.45 if scene == "noise" else self.warning_share):
            kept = sounds.warning(rng)
        windy = scene == "wind" or ("speech_noise" in scene and rng.random() < WINDY)
        wind = np.zeros((len(self.mics) if self.at_heads else 1, self.samples), np.float32)
        if windy:  # It is mostly under the speech's band, so it can be far louder.
            wind = sounds.wind(rng, len(wind)) * SPEECH_RMS * 10 ** (rng.uniform(-5, 15) / 20)
        if "noise" in scene:
            noise, kind = self._masker(rng, sounds, scene, bool(kept.any()))
            snr_db += rng.uniform(0, 25) * windy
            if quiet_place:
                snr_db += rng.uniform(10, 100)
            elif scene == "noise" and kind == "wind":
                scene = "wind"
        elif scene != "music" and rng.random() < 0.4:  # No room is quite still.
            noise, snr_db = sounds.noise(rng)[0], rng.uniform(33, 55)
        echoing = rng.random() < (0.55 if kept.any() else 0.3)  # Warnings often come from afar.
        spread_db = np.array([[SPEECH_COLOUR_DB], [NOISE_COLOUR_DB]]) * rng.uniform(0, 1.5, (2, 1))
        drawn: Draw = self._rivals(rng, sounds, scene) | {
            "speech": speech[None],
            "noise": noise[None],
            "kept": kept[None],
            "wind": wind.astype(np.float32, copy=False),
            "room": self._room(rng, split, "reverb" in scene),
            "noise_room": self._room(rng, split, echoing),
            "colour_db": sounds.vary * spread_db * rng.normal(size=(2, KNOTS)),
            "snr_db": snr_db,
            "kept_db": kept_db,
            "label": SCENES.index(scene),
            "onset": onset,
            "padding": int(rng.integers(4000)) if sounds.vary and rng.random() < 0.4 else 0,
            "fade": int(rng.integers(160, 3200)) if sounds.vary and rng.random() < 0.25 else 1,
            "layout": rng.choice(len(self.layouts), p=list(self.layouts.values())),
        }
        if self.at_heads:
            used = [bool(x.any()) for x in np.vstack([speech, drawn["rivals"], kept])]
            drawn |= place(rng, self._head(rng, split), self.samples, self.sample_rate, used)
        return drawn

    def _at_one_microphone(self, drawn: Batch) -> tuple[Batch, Tensor]:
        speech_db, noise_db = drawn["colour_db"].unbind(1)
        paired = drawn["rival_for_one"]
        rival_db = (drawn["snr_db"] / 2 - 2)[:, None, None]
        voices = drawn["speech"] + paired[:, None, None] * drawn["rivals"][:, :1] / 10 ** (
            rival_db / 20
        )
        # Filtering smears rounding noise into digital silence, which should stay what it is.
        speech = equalise(voices, speech_db) * (voices != 0)
        noise = equalise(drawn["noise"], noise_db, drawn["noise_room"])
        snr_db = torch.where(paired, 8 - drawn["noise_db"], drawn["snr_db"])
        mixture = mix(speech, drawn["room"], noise, snr_db, self.sample_rate, ONE_MICROPHONE_DRY_S)
        kept = drawn["kept"].clone()
        if len(rows := kept.flatten(1).any(1).nonzero()[:, 0]):
            kept[rows] = equalise(kept[rows], noise_db[rows], drawn["noise_room"][rows])
        kept = under_speech(kept, drawn["kept_db"])
        noisy = mixture.noisy + kept + drawn["wind"][:, :1]
        return {"noisy": noisy, "clean": mixture.clean + kept, "kept": kept}, drawn["room"]

    def _at_a_head(self, drawn: Batch, mics: tuple[str, ...]) -> tuple[Batch, Tensor]:
        sounds = torch.cat([drawn[key] for key in ("speech", "rivals", "kept", "noise")], 1)
        spectra = torch.fft.rfft(sounds)
        spectra *= colour_curve(drawn["colour_db"], spectra.shape[-1])[:, [0, 0, 0, 1, 1]]
        present = sounds.any(-1)
        # The rivals and the noise together lie at the SNR.
        maskers = present[:, [1, 2, 4]].float()
        maskers[:, 2] *= 10 ** (drawn["noise_db"] / 20)
        maskers *= (_amplitude(drawn["snr_db"]) / maskers.norm(dim=1).clamp_min(1e-9))[:, None]
        first, second, noise = maskers.unbind(1)
        levels = [SPEECH_RMS + 0 * noise, first, second, _amplitude(drawn["kept_db"]), noise]
        rows, ears = [self.mics.index(mic) for mic in mics], sum(mic[1] == "F" for mic in mics)
        heard = hear(drawn, spectra, torch.stack(levels, 1) * present, rows, ears, self.sample_rate)
        heard["mics"] = torch.tensor([MICS.index(mic) for mic in mics])
        return heard, drawn["paths"][:, 0, 0, :1]

    def render(self, drawn: Batch) -> Batch:
        mics = list(self.layouts)[int(drawn["layout"][0])]
        batch, room = self._at_a_head(drawn, mics) if mics else self._at_one_microphone(drawn)
        # Any scene may begin out of digital silence, at once or fading in. If only clean speech
        # did, that would be a cue.
        since = torch.arange(1, self.samples + 1, device=room.device) - drawn["padding"][:, None]
        begun = (since / drawn["fade"][:, None]).clamp(0, 1)[:, None]
        speech = drawn["label"] < SCENES.index("noise")
        return batch | {
            **{key: batch[key] * begun for key in ("noisy", "clean", "kept")},
            "label": torch.where(speech, self._heard_label(drawn["label"], room), drawn["label"]),
            "onset": drawn["onset"],
            "speech": speech,
        }

    def _heard_label(self, label: Tensor, room: Tensor) -> Tensor:
        """A scene of speech has ``reverb`` where its room does; a booth has next to none."""
        early, _ = early_part(room, self.sample_rate)
        echoes = (room - early).square().sum((1, 2)) > DRY_LATE_SHARE * room.square().sum((1, 2))
        names = [scene.removesuffix("_reverb") for scene in SCENES]
        dry = [SCENES.index(name) for name in names]
        wet = [SCENES.index(name + "_reverb" * name.startswith("speech")) for name in names]
        return torch.tensor([dry, wet], device=label.device)[echoes.long(), label]

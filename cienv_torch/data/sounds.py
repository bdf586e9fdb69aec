"""The dry sounds of one split, from which scenes are mixed. Each has an rms of 1."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from . import synthetic
from .alarms import warning_sound
from .corpus import Pool, Recording, in_split
from .maskers import babble, generated_noise, unit
from .microphones import wind
from .voices import whispered
from .waves import log_uniform

# The shares and ranges in this file are our own choices, and were not tuned one by one.
NOISE_SHARES = {
    "place": 0.35, "misc": 0.2, "babble": 0.15, "speech-shaped": 0.05, "coloured": 0.1,
    "clatter": 0.06, "hum": 0.09,
}  # fmt: skip
WHISPER_SHARE = 0.06
CHORD_SHARE = 0.14  # Of the music.
TUNE_SHARE = 0.28  # Of the warnings: ringtones, which are the hardest to tell from voices.
RECORDED_TUNES = {"warning": 0.35, "music": 0.2}  # The shares that come from `tunes`, if any.
# Speech any slower would leave the top electrodes with nothing to learn from.
SPEEDS = {"speech": (0.9, 1.16), "noise": (0.62, 1.6), "kept": (0.6, 1.65)}
OWN_SPEED_SHARE = 0.2


def pick(rng: Generator, shares: Mapping[str, float]) -> str:
    return list(shares)[
        rng.choice(len(shares), p=np.divide([*shares.values()], sum(shares.values())))
    ]


class Sounds:
    """``noise`` has the recordings of each role, and ringtones as ``tune``.

    Only the train split is varied.
    """

    def __init__(
        self,
        split: str,
        speech: Sequence[Recording],
        noise: Mapping[str, Sequence[Recording]],
        samples: int,
        sample_rate: int,
    ) -> None:
        self.vary, self.samples, self.sample_rate = split == "train", samples, sample_rate
        self.talkers = Pool(in_split(speech, split))
        # Named places are few and are what wearers meet, so they count as much as all the rest.
        powers = {"music": 0, "alarm": 0, "tune": 0, "place": 0.5, "misc": 0.7}
        self.pools = {role: Pool(in_split(noise[role], split), p) for role, p in powers.items()}

    def _stretch(self, rng: Generator, recording: Recording, kind: str) -> np.ndarray:
        speed = log_uniform(rng, *SPEEDS[kind])
        varied = (self.vary or kind == "kept") and rng.random() > OWN_SPEED_SHARE
        return unit(recording.excerpt(rng, self.samples, self.sample_rate, speed if varied else 1))

    def speech(self, rng: Generator, whisper_share: float = WHISPER_SHARE) -> np.ndarray:
        if not self.talkers:
            return unit(synthetic.voice(rng, self.samples, self.sample_rate))
        speech = self._stretch(rng, self.talkers.draw(rng), "speech")
        if self.vary and rng.random() < whisper_share:
            return unit(whispered(rng, speech, self.sample_rate))
        return speech

    def babble(self, rng: Generator) -> np.ndarray:
        count = int(rng.integers(4, 13))
        return unit(babble(rng, self.samples, self.sample_rate, self.talkers, count))

    def hum(self, rng: Generator) -> np.ndarray:
        return unit(synthetic.hum(rng, self.samples, self.sample_rate))

    def wind(self, rng: Generator, mics: int = 1) -> np.ndarray:
        return wind(rng, mics, self.samples, self.sample_rate)

    def noise(self, rng: Generator) -> tuple[np.ndarray, str]:
        """With its recording's label, or the kind that was generated."""
        sources = self.pools | dict.fromkeys(["babble", "speech-shaped"], self.talkers)
        kind = pick(rng, {k: v for k, v in NOISE_SHARES.items() if sources.get(k, True)})
        size = self.samples, self.sample_rate
        if kind == "babble":
            return self.babble(rng), kind
        if kind == "speech-shaped":
            return unit(generated_noise(kind, rng, *size, self.talkers)), kind
        if kind not in self.pools:
            make = {
                "coloured": synthetic.coloured_noise,
                "clatter": synthetic.clatter,
                "hum": synthetic.hum,
            }
            return unit(make[kind](rng, *size)), kind
        recording = self.pools[kind].draw(rng)
        noise = self._stretch(rng, recording, "noise")
        return noise[::-1] if self.vary and rng.random() < 0.2 else noise, recording.label

    def recorded_music(self, rng: Generator) -> np.ndarray:
        return self._stretch(rng, self.pools["music"].draw(rng), "kept")

    def _tune(self, rng: Generator) -> np.ndarray:
        return self._stretch(rng, self.pools["tune"].draw(rng), "kept")

    def music(self, rng: Generator) -> np.ndarray:
        if self.pools["tune"] and rng.random() < RECORDED_TUNES["music"]:
            return self._tune(rng)
        if rng.random() < CHORD_SHARE:
            return unit(synthetic.chords(rng, self.samples, self.sample_rate))
        made = unit(synthetic.music(rng, self.samples, self.sample_rate))
        if not self.pools["music"] or rng.random() < 0.35:
            return made
        # There are few recordings, and a mix of them is harder to learn by heart.
        recorded, chance = self.recorded_music(rng), rng.random()
        if chance < 0.2:
            return recorded + self.recorded_music(rng)
        return recorded + made * (chance < 0.5)

    def warning(self, rng: Generator, tune_share: float = TUNE_SHARE) -> np.ndarray:
        """It may begin before the scene or in its first half."""
        if tune_share and self.pools["tune"] and rng.random() < RECORDED_TUNES["warning"]:
            sound = self._tune(rng)
        elif rng.random() < tune_share:
            sound = self.music(rng)
        elif self.pools["alarm"] and rng.random() < 0.28:
            sound = self._stretch(rng, self.pools["alarm"].draw(rng), "kept")
        else:
            sound = warning_sound(rng, self.samples, self.sample_rate)
        start = rng.uniform(-0.5, 0.5) * self.samples
        # One that sounds only briefly must pass from its first moment.
        end = max(start, 0) + rng.uniform(0.1, 0.4) * self.samples if rng.random() < 0.3 else np.inf
        position = np.arange(self.samples)
        return sound * ((position >= start) & (position < end))

"""All the scores of an output against one clean reference."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ..implant.ace import ACE
from ..implant.level import STREAM_GAIN_DB
from ..implant.vocoder import Vocoder
from . import audio, stimulation
from .audio import Unscorable
from .names import METRICS

MIN_SPEECH_S = 0.4
_VOCODER_DELAY = 128  # Half the microphone filter, and half of ACE's window.


@functools.cache
def _implant() -> tuple[ACE, Vocoder]:
    return ACE(), Vocoder()


class _Signal:
    """One channel, and what the scores derive from it."""

    def __init__(self, samples: np.ndarray, input_gain_db: float) -> None:
        self.samples, self.gain = samples, 10 ** (input_gain_db / 20)

    @functools.cached_property
    def magnitude(self) -> np.ndarray:
        return (
            _implant()[0].encode(torch.tensor(self.samples).float() * self.gain).magnitude.numpy()
        )

    @functools.cached_property
    def for_stoi(self) -> np.ndarray:
        return audio.for_stoi(self.samples)

    def vocoded(self) -> np.ndarray:
        state, parts = None, []
        for block in torch.from_numpy(self.magnitude)[None, None].split(256, -1):
            part, state = _implant()[1](block, state)
            parts.append(part[0])
        return audio.shifted(torch.cat(parts, 1).numpy(), _VOCODER_DELAY, len(self.samples))[0]


def _on_pulses(
    score: Callable[[np.ndarray, np.ndarray], float],
) -> Callable[[_Signal, _Signal], float]:
    def apply(output: _Signal, clean: _Signal) -> float:
        if not np.ptp(clean.magnitude, axis=-1).any():
            raise Unscorable("the reference is too soft to give pulses at this input gain")
        return score(output.magnitude, clean.magnitude)

    return apply


_SCORES: dict[str, Callable[[_Signal, _Signal], float]] = {
    "pesq": lambda x, c: audio.pesq(x.samples, c.samples),
    "stoi": lambda x, c: audio.stoi(x.for_stoi, c.for_stoi),
    "estoi": lambda x, c: audio.stoi(x.for_stoi, c.for_stoi, extended=True),
    "si_sdr": lambda x, c: audio.si_sdr(x.samples, c.samples),
    "stim_snr": _on_pulses(stimulation.stim_snr),
    "stim_corr": _on_pulses(stimulation.stim_corr),
    "added_pulses": _on_pulses(stimulation.added_pulses),
    "lost_pulses": _on_pulses(stimulation.lost_pulses),
    "vocoded_stoi": lambda x, c: audio.stoi(audio.for_stoi(x.vocoded()), c.for_stoi),
}


class Reference:
    """A clean recording of (channels, samples) at 16 kHz. Two ears' scores are averaged."""

    def __init__(self, clean: np.ndarray, input_gain_db: float = STREAM_GAIN_DB) -> None:
        if not clean.any(1).all():
            raise Unscorable("the reference is silent")
        if min(map(audio.active_seconds, clean)) < MIN_SPEECH_S:
            raise Unscorable(f"too little speech: under {MIN_SPEECH_S} s")
        self.clean, self.input_gain_db = clean, input_gain_db
        self._ears = [_Signal(ear, input_gain_db) for ear in clean]

    def align(self, output: np.ndarray) -> tuple[np.ndarray, int]:
        """The output in step with the reference and of its length, and the delay that it had."""
        if len(output) != len(self.clean):
            raise Unscorable(
                f"it has {len(output)} channel(s), and the reference {len(self.clean)}"
            )
        samples, delay = self.clean.shape[1], audio.delay_samples(output[0], self.clean[0])
        apart = min(abs(output.shape[1] - lost - samples) for lost in (0, delay))
        if output.shape[1] < samples and apart > min(audio.RATE_HZ // 4, samples // 10):
            raise Unscorable(f"it is {apart / audio.RATE_HZ:.2f} s shorter than the reference")
        return audio.shifted(output, delay, samples), delay

    def score(
        self, output: np.ndarray, metrics: Sequence[str] = METRICS
    ) -> tuple[dict[str, float], list[str]]:
        """The scores that are defined, and the reason for each that is not."""
        if not output.any(1).all():
            raise Unscorable("the output is silent")
        pairs = [
            (_Signal(x, self.input_gain_db), c) for x, c in zip(output, self._ears, strict=True)
        ]
        scores, reasons = {}, []
        for name in metrics:
            try:
                value = float(np.mean([_SCORES[name](*pair) for pair in pairs]))
                if not np.isfinite(value):
                    raise Unscorable("it is not finite")
                scores[name] = value
            except Unscorable as reason:
                reasons.append(f"no {name}: {reason}")
        return scores, reasons

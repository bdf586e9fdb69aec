"""Training scenes at behind-the-ear microphones: where each sound is, and what they then hear.

Sounds are mixed as spectra of the scene's whole length, so an echo's end wraps round to the start.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from .hrtf import Head
from .microphones import mismatch
from .mix import SPEECH_RMS, early_part
from .shoebox import Shoebox
from .source import Batch, Draw

SOURCES = ("talker", "rival", "second rival", "kept")
AHEAD_DEG, ASIDE_DEG = 17.0, 45.0  # No talker is placed between, where neither answer is right.
RESPONSE_S = 0.6
DRY_S = 0.01  # The target's reflections. With 50 ms fewer words get through, and with 4 no more.
FIELD_SOURCES = 12
TALKING_SHARE, TALKING_S = 0.03, 0.3  # A talker is active this long after such a share of power.
# Ours: the shares of scenes with each condition.
OPEN_AIR, TURNING, POINT_NOISE, GROSS_MISMATCH, FAULT = 0.08, 0.1, 0.2, 0.12, 0.1
QUIET_RMS = SPEECH_RMS * 10 ** (-30 / 20)  # Under this, other sounds leave a talker alone.


def _noise_paths(rng: Generator, head: Head, room: Shoebox, samples: int) -> np.ndarray:
    """(mics, samples). Each direction of a diffuse field gets the noise at a delay of its own."""
    paths = np.zeros((len(head.mics), samples), np.float32)
    if rng.random() < POINT_NOISE:
        paths[:, : room.taps] = room.response(head, rng.uniform(30, 330), rng.uniform(1, 4))
        return paths
    azimuths_deg = (rng.permutation(FIELD_SOURCES) + rng.random()) * 360 / FIELD_SOURCES
    elevations_deg = rng.normal(0, rng.choice([0, 30]), FIELD_SOURCES)
    gains = np.exp(rng.normal(0, rng.uniform(0, 0.8), FIELD_SOURCES))
    responses = head.towards(azimuths_deg, elevations_deg) * gains[:, None, None]
    for number, response in enumerate(responses[..., : samples // FIELD_SOURCES]):
        start = number * (samples // FIELD_SOURCES)
        paths[:, start : start + response.shape[-1]] = response
    return paths


def _microphones(rng: Generator, count: int, sample_rate: int) -> Draw:
    gains_db, blocked = rng.normal(0, 0.4, count), np.zeros(count)
    if rng.random() < GROSS_MISMATCH:
        gains_db += rng.uniform(-3, 3, count) * (rng.random(count) < 0.5)
    faulty = np.zeros(count, bool)
    if rng.random() < FAULT:
        # Mostly a rear one, which comes last: that is where the network can make things worse.
        faulty[rng.integers(count // 2 * (rng.random() < 0.5), count)] = True
        blocked = faulty * rng.integers(2)
        gains_db -= faulty * (rng.uniform(3, 25) if blocked.any() else 200)
    filters = mismatch(rng, gains_db, blocked, sample_rate)
    return {"filters": filters, "faulty": faulty, "hiss_db": rng.uniform(30, 60)}


def place(rng: Generator, head: Head, samples: int, sample_rate: int, used: Sequence[bool]) -> Draw:
    """A random room, with places for the noise and for each of `SOURCES` that is ``used``."""
    t60_s = 0.0 if rng.random() < OPEN_AIR else 0.15 + 0.8 * rng.random() ** 1.4
    room = Shoebox(rng, sample_rate, t60_s, min(round(RESPONSE_S * sample_rate), samples))
    azimuths_deg = rng.uniform(ASIDE_DEG, 360 - ASIDE_DEG, len(SOURCES))
    # A warning is hard to keep only where the beam has its nulls, and while it focuses.
    azimuths_deg[-1] = rng.triangular(0, 180, 360)
    ahead = rng.random() < (0.85 if used[1] or used[-1] else 0.7)
    turn_deg = rng.uniform(-15, 15) * (rng.random() < TURNING)
    if ahead:  # It stays ahead through the turn.
        azimuths_deg[0] = rng.uniform(max(0, turn_deg) - AHEAD_DEG, min(0, turn_deg) + AHEAD_DEG)
    distances_m = rng.uniform([0.6, 0.9, 0.9, 1], [2.0, 2.8, 2.8, 4])
    paths = np.zeros((2, len(SOURCES), len(head.mics), room.taps), np.float32)
    for pose, facing_deg in enumerate([0.0, turn_deg][: 1 + bool(turn_deg)]):
        for n in np.flatnonzero(used):
            paths[pose, n] = room.response(head, azimuths_deg[n], distances_m[n], facing_deg)
    focused = rng.random() < ((0.9 if used[-1] else 0.75) if ahead else 0.15)
    return _microphones(rng, len(head.mics), sample_rate) | {
        "paths": paths,
        "noise_paths": _noise_paths(rng, head, room, samples),
        "turning": bool(turn_deg),
        "ahead": ahead and used[0],
        "focus": rng.random() if rng.random() < 0.08 else float(focused),
        "seed": rng.integers(2**31),
    }


def _rms(spectrum: Tensor, samples: int) -> Tensor:
    """Of (..., channels, bins), over the channels, by Parseval's rule."""
    power = torch.view_as_real(spectrum).square().sum(-1).mean(-2)
    return (2 * power.sum(-1) - power[..., 0]).sqrt()[..., None, None] / samples


def _talking(dry: Tensor, sample_rate: int) -> Tensor:
    """(batch, samples) from one talker's dry speech."""
    frame, held = 256, round(TALKING_S * sample_rate / 256)
    power = dry.square().unflatten(-1, (-1, frame)).mean(-1)
    loud = (power > TALKING_SHARE * power.mean(-1, keepdim=True)).float()
    recent = nn.functional.max_pool1d(nn.functional.pad(loud, (held + 1, 0)), held + 1, 1)
    return recent[:, :-1].repeat_interleave(frame, -1)


class _Mixer:
    """A batch's sounds at the microphones, each source for only the items that have it."""

    def __init__(
        self,
        drawn: Batch,
        spectra: Tensor,
        levels: Tensor,
        mics: Sequence[int],
        ears: int,
        sample_rate: int,
    ) -> None:
        self.spectra, self.levels, self.ears, self.sample_rate = spectra, levels, ears, sample_rate
        self.paths, self.samples = drawn["paths"][..., mics, :], drawn["speech"].shape[-1]
        self.filters = torch.fft.rfft(drawn["filters"][:, mics], self.samples)
        # A faulty microphone is no reference: its ear should get the sound as it was.
        self.reference = torch.where(drawn["faulty"][:, mics, None], 1, self.filters)[:, :ears]
        noise = spectra[:, -1:] * torch.fft.rfft(drawn["noise_paths"][:, mics])
        self.noise = noise * self._gain(noise, levels[:, -1])
        aside = 1 - drawn["focus"]
        self.wanted = torch.stack([torch.where(drawn["ahead"], 1, aside), aside, aside], 1)
        self.alone = (levels[:, 1:] < QUIET_RMS).all(1)
        self.gains = levels.new_zeros(len(levels), len(SOURCES), 1, 1)

    def _gain(self, heard: Tensor, rms: Tensor) -> Tensor:
        return rms[:, None, None] / _rms(heard[:, : self.ears], self.samples).clamp_min(1e-20)

    def at_pose(self, pose: int, items: Tensor) -> Tensor:
        """These items' microphones, then their target and their kept sound at each ear."""
        heard, reference = self.noise[items], self.reference[items]
        dry, kept = torch.zeros_like(reference), torch.zeros_like(reference)
        for n, source in enumerate(SOURCES):
            if not len(rows := self.levels[items, n].nonzero()[:, 0]):
                continue
            at = items[rows]
            sound, paths = self.spectra[at, n, None], self.paths[at, pose, n]
            one = sound * torch.fft.rfft(paths, self.samples)
            if not pose:  # Turning the head changes no source.
                self.gains[at, n] = self._gain(one, self.levels[at, n])
            gain = self.gains[at, n]
            heard[rows] += gain * one
            if source == "kept":
                kept[rows] = gain * one[:, : self.ears]
            else:
                direct, _ = early_part(paths[:, : self.ears], self.sample_rate, DRY_S)
                gain = gain * self.wanted[at, n, None, None]
                dry[rows] += gain * sound * torch.fft.rfft(direct, self.samples)
        # A talker in quiet is kept too, or the loss would let the echo take some of it along.
        target, kept = dry + kept, kept + dry * self.alone[items, None, None]
        parts = [heard * self.filters[items], target * reference, kept * reference]
        return torch.fft.irfft(torch.cat(parts, 1), self.samples)


def hear(
    drawn: Batch, spectra: Tensor, levels: Tensor, mics: Sequence[int], ears: int, sample_rate: int
) -> Batch:
    """Mixes the ``spectra`` (batch, `SOURCES` and the noise, bins) at the head's ``mics``.

    The first ``ears`` of those are the front ones, where each sound gets its rms from ``levels``.
    The target has the kept sound, the talker ahead, and what the focus leaves of the others.
    """
    mixer = _Mixer(drawn, spectra, levels, mics, ears, sample_rate)
    audio = mixer.at_pose(0, torch.arange(len(levels), device=levels.device))
    if len(turning := drawn["turning"].nonzero()[:, 0]):  # In the middle third of the scene.
        turned = torch.linspace(-1, 2, audio.shape[-1], device=audio.device).clamp(0, 1)
        audio[turning] = audio[turning].lerp(mixer.at_pose(1, turning), turned)
    noisy, clean, kept = audio.split([len(mics), ears, ears], 1)
    dice = torch.Generator(noisy.device).manual_seed(int(drawn["seed"][0]))
    hiss = torch.randn(noisy.shape, generator=dice, device=noisy.device)
    noisy = noisy + hiss * SPEECH_RMS * 10 ** (-drawn["hiss_db"][:, None, None] / 20)
    return {
        "noisy": noisy + drawn["wind"][:, mics],
        "clean": clean,
        "kept": kept,
        "focus": drawn["focus"],
        "ahead": _talking(drawn["speech"][:, 0], sample_rate) * drawn["ahead"][:, None],
    }

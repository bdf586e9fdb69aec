"""Hazrati, Sadjadi and Hansen's features: how each channel takes part in ACE's maxima."""

import math

import torch
from torch import Tensor, nn

from ..dsp.bands import SIGNAL_POWER
from ..dsp.control import LeakySum
from ..dsp.framing import with_history
from ..dsp.stage import State, sizes
from ..implant.ace import ACE
from ..implant.map import Map

PAPER_MAP = Map(rate=800, envelope="power")
BLOCK_FRAMES = 64
_TALLIES = 5


def tallies(energy: Tensor, on: Tensor, off: Tensor, last: Tensor | None) -> tuple[Tensor, Tensor]:
    """What each frame adds to: energy, frames on, frames off, runs on and runs off.

    The inputs are (..., channels, frames), and the five are joined along the channels.
    """
    now = torch.cat([on, off], -2)
    joined, last = with_history(now, last, 1)
    return torch.cat([energy * on, now, now * (1 - joined[..., :-1])], -2), last


def averages(totals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """SE, ISI and SL from summed `tallies`, the last two in frames.

    Runs at the edges count like any other. So a channel that is never selected has an SL of 0 and
    one interval as long as the signal, and one that is always selected has an ISI of 0.
    """
    energy, on, off, runs_on, runs_off = totals.split(int(totals.shape[-2]) // _TALLIES, -2)
    return energy / (on + off).clamp_min(1), off / runs_off.clamp_min(1), on / runs_on.clamp_min(1)


class StimulationFeatures(nn.Module):
    """Audio to (batch, channels, 66, blocks): log SE, ISI and SL of 22 channels.

    They cover a window that decays over ``memory_s``; with None, everything so far, so that the
    last block describes the utterance. Only SE depends on level, and ``normalise`` makes it
    relative to its mean over the channels.
    """

    def __init__(
        self, sample_rate: int = 16000, memory_s: float | None = 2.0, normalise: bool = True
    ) -> None:
        super().__init__()
        frame_samples = PAPER_MAP.hop_samples(sample_rate)
        self.step_samples, self.size = BLOCK_FRAMES * frame_samples, 3 * PAPER_MAP.bands
        self.ace = ACE(PAPER_MAP, sample_rate, hop_samples=self.step_samples)
        self.normalise = normalise
        self.ace.front_end.agc = None  # The paper's ACE has pre-emphasis and no limiter.
        keep = math.exp(-self.step_samples / sample_rate / memory_s) if memory_s else 1.0
        self.sums = LeakySum(_TALLIES * PAPER_MAP.bands, keep)

    def forward(self, audio: Tensor, state: State = None) -> tuple[Tensor, State]:
        front_state, bank_state, last, sum_state = state or [None] * 4
        audio, front_state = self.ace.front_end(audio, front_state)
        envelope, bank_state = self.ace.filterbank(audio, bank_state)
        energy = envelope * envelope
        # In digital silence the tie rule picks the maxima, which says nothing about the scene.
        sounding = (energy.amax(-2, keepdim=True) > 1e-28).to(energy.dtype)
        on = self.ace.stimulator(envelope).selected * sounding
        each, last = tallies(energy, on, sounding - on, last)
        batch, channels, rows = sizes(each, 3)
        blocks = each.reshape(batch * channels, rows, -1, BLOCK_FRAMES).sum(-1)
        totals, sum_state = self.sums(blocks + 1e-30, sum_state)
        se, isi, sl = averages(totals.reshape(batch, channels, rows, -1))
        scale = se.mean(-2, keepdim=True) + SIGNAL_POWER if self.normalise else se.new_tensor(1e-4)
        features = torch.cat(
            [(se + 1e-5 * scale).log() - scale.log(), (isi + 1).log(), (sl + 1).log()], -2
        )
        return features, (front_state, bank_state, last, sum_state)

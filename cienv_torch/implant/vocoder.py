"""Making an electrodogram audible."""

import math
from collections.abc import Sequence
from fractions import Fraction

import torch
from torch import Tensor, nn

from ..dsp.framing import with_history
from ..dsp.stage import State, constant, phase
from ..errors import InputError
from .ace import band_edges_hz
from .map import Map
from .stimulation import RateConverter, loudness_steepness

_PERIOD = 2**15  # The carriers repeat after this many samples, so their phase counter can wrap.
_PEAK = 0.5  # Of sine carriers with all maxima saturated and in phase.


def _carriers(kind: str, edges_hz: Tensor, sample_rate: int) -> Tensor:
    """(samples, bands), each with the power of a sine of peak 1."""
    edges = edges_hz * _PERIOD / sample_rate
    bins = torch.arange(_PERIOD // 2 + 1)[:, None]
    if kind == "sine":
        lines = bins == ((edges[:-1] + edges[1:]) / 2).round()
    elif kind == "noise":
        lines = (bins > edges[:-1]) & (bins <= edges[1:])
    else:
        raise InputError(f"no vocoder {kind!r}; choose sine or noise")
    turns = torch.rand(len(bins), 1, generator=torch.Generator().manual_seed(0))
    waves = torch.fft.irfft(lines * torch.exp(2j * math.pi * turns), dim=0)
    return waves / (math.sqrt(2) * waves.square().mean(0).sqrt())


class Vocoder(nn.Module):
    """Magnitudes (batch, ears, bands, frames) to audio (batch, ears, samples).

    It undoes the map's loudness growth, and each envelope modulates a sine or a band of noise.
    The bands and the frame rate are ACE's for that map, unless given.
    """

    def __init__(
        self,
        map: Map | None = None,
        sample_rate: int = 16000,
        carrier: str = "sine",
        edges_hz: Sequence[float] | None = None,
        rate_hz: float | None = None,
    ) -> None:
        super().__init__()
        map = map or Map()
        self.log_steepness = math.log1p(loudness_steepness(map.q, map.base_level, map.sat_level))
        self.scale = _PEAK / map.maxima / math.expm1(self.log_steepness)
        rate_hz = rate_hz or map.channel_rate_hz(sample_rate)
        self.converter = RateConverter(Fraction(rate_hz / sample_rate).limit_denominator(10**6))
        edges = torch.tensor(edges_hz or band_edges_hz(map.bands, sample_rate))
        self.carriers = constant(_carriers(carrier, edges, sample_rate))

    def forward(self, magnitude: Tensor, state: State = None) -> tuple[Tensor, State]:
        last, rate_state, counter = state or (None, None, None)
        envelope = torch.expm1(magnitude * self.log_steepness) * self.scale
        joined, last = with_history(envelope, last, 1)
        frames, fraction, rate_state = self.converter.locate(envelope, rate_state)
        joined = joined.mT.contiguous()
        before, after = joined.index_select(-2, frames), joined.index_select(-2, frames + 1)
        samples = (torch.arange(len(frames), device=frames.device) + phase(counter)) % _PERIOD
        audio = (before.lerp(after, fraction[:, None]) * self.carriers[samples]).sum(-1)
        return audio, (last, rate_state, (phase(counter) + len(frames)) % _PERIOD)

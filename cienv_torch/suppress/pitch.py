"""Where a voice's harmonics should lie, as a cue for the neural suppressor."""

import math

import torch
from torch import Tensor, nn

from ..dsp.bands import band_centres_hz, band_matrices
from ..dsp.stage import constant, project

TOP_HZ = 3000.0  # Above this, a pitch that moves has smeared its harmonics together.
LOWEST_PITCH_HZ, HIGHEST_PITCH_HZ, PITCHES = 70.0, 400.0, 128


class Harmonics(nn.Module):
    """Two cues a band: whether it lies on a harmonic of the likely pitch, and how clear that is.

    A small network is slow to discover harmonic series, so it starts from a comb for each pitch
    and goes on to train them.
    """

    CUES = 2

    def __init__(self, bins: int, bands: int, sample_rate: int) -> None:
        super().__init__()
        bins_hz = torch.linspace(0, sample_rate / 2, bins)
        bins_hz = bins_hz[bins_hz < TOP_HZ, None]
        self.bins, self.bands = len(bins_hz), bands
        octaves = math.log2(HIGHEST_PITCH_HZ / LOWEST_PITCH_HZ)
        pitch_hz = LOWEST_PITCH_HZ * 2 ** torch.linspace(0, octaves, PITCHES)
        weight = (bins_hz > 0.75 * pitch_hz) * torch.exp(-bins_hz / 1500)
        teeth = torch.cos(2 * math.pi * bins_hz / pitch_hz)
        combs = weight * (teeth - (weight * teeth).sum(0) / weight.sum(0))  # Blind to flat spectra.
        self.combs = nn.Parameter(combs / combs.norm(dim=0))
        centres_hz = band_centres_hz(bands, sample_rate).float()
        teeth = torch.cos(2 * math.pi * centres_hz / pitch_hz[:, None])
        self.patterns = nn.Parameter(teeth * torch.exp(-centres_hz / 2000))
        # Whitening only in part lets the loud harmonics count for more.
        spread = band_matrices(bins, bands, sample_rate)[1][:, : self.bins]
        self.whiten = constant(0.7 * spread + 0.3 / bands)

    def forward(self, log_power: Tensor, band_mean: Tensor) -> list[Tensor]:
        """(frames, batch, 1, `bins`) and the bands' running means, to cues shaped like these."""
        above = (log_power - project(band_mean, self.whiten)).clamp(-12, 12)
        salience = project(nn.functional.softplus(above), self.combs)
        belief = (1.5 * salience).softmax(-1)
        clarity = 0.6 * (belief * salience).sum(-1, keepdim=True) - 2
        return [3 * project(belief, self.patterns), clarity.repeat(1, 1, 1, self.bands)]

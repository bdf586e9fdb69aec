"""Tracking the noise power, through speech too (Gerkmann and Hendriks, 2012)."""

import math

import torch
from torch import Tensor, nn

from ..dsp.bands import SIGNAL_POWER
from ..dsp.control import Scan
from .snr import posterior_snr

SPEECH_SNR = 10 ** (15 / 10)  # The a priori SNR that is typical where speech is present.
_PUBLISHED_FRAME_S = 0.016
_SETTLING_S = 0.09


class _Step(nn.Module):
    def __init__(self, bins: int, frame_s: float) -> None:
        super().__init__()
        self.bins, self.frame_s = bins, frame_s
        self.noise_rate = 1 - 0.8 ** (frame_s / _PUBLISHED_FRAME_S)
        self.presence_rate = 1 - 0.9 ** (frame_s / _PUBLISHED_FRAME_S)

    def forward(self, power: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        noise, presence, age_s = carry.split([self.bins, self.bins, 1], 1)
        snr = posterior_snr(power, noise)
        absent = torch.sigmoid(math.log1p(SPEECH_SNR) - snr * (SPEECH_SNR / (1 + SPEECH_SNR)))
        presence = presence + self.presence_rate * (1 - absent - presence)
        # Speech that never stops is noise that has grown louder.
        absent = torch.where(presence > 0.99, absent.clamp_min(0.01), absent)
        # The first sound is followed at once. If it was speech, the first pause or dip brings the
        # estimate down again. A moment of digital silence before it is padding; a long one means
        # that there is no noise.
        sounding = power.amax(1, keepdim=True) > SIGNAL_POWER
        age_s = (age_s + torch.where(sounding, self.frame_s, 0.29 * self.frame_s)).clamp_max(1.0)
        rate = torch.where(age_s < _SETTLING_S, 0.3, self.noise_rate * absent)
        noise = noise + rate * (power - noise)
        return noise, torch.cat([noise, presence, age_s], 1)


class NoiseTracker(Scan):
    """Power (batch, bins, frames) to the power of the noise in it."""

    def __init__(self, bins: int, frame_s: float = _PUBLISHED_FRAME_S) -> None:
        super().__init__(_Step(bins, frame_s), 2 * bins + 1)

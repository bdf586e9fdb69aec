"""What a sound processor does before its filterbank: pre-emphasis and gain control."""

import math

import torch
from torch import Tensor, nn

from ..dsp.bands import interpolation
from ..dsp.filters import FIR, PeakTracker, one_pole_response
from ..dsp.stage import State, constant
from .map import Map

# The published response of a directional behind-the-ear microphone, Hz: dB.
MICROPHONE_DB = {
    125: -15.7, 250: -9.3, 500: -4.4, 1000: 0.0, 2000: 4.9, 3000: 7.5,
    4000: 8.1, 5000: 1.8, 6000: -2.5, 7000: -8.2, 7500: -33.7,
}  # fmt: skip
MICROPHONE_DELAY = 64


def microphone_taps(sample_rate: int) -> Tensor:
    """129 linear-phase taps: a least-squares fit to a smooth curve through `MICROPHONE_DB`."""
    known_hz = torch.tensor([0, *MICROPHONE_DB, 8000, sample_rate], dtype=torch.float64)
    known_db = torch.tensor([-30, *MICROPHONE_DB.values(), -60, -60], dtype=torch.float64)
    grid_hz = torch.linspace(0, sample_rate / 2, 513, dtype=torch.float64)
    # The response rises in proportion to frequency, so amplitudes interpolate better than dB.
    wanted = 10 ** (known_db / 20) @ interpolation(known_hz, grid_hz)
    lags = torch.arange(MICROPHONE_DELAY + 1)
    cosines = torch.cos(2 * math.pi * grid_hz[:, None] * lags / sample_rate)
    half = torch.linalg.solve(cosines.T @ cosines, cosines.T @ wanted)
    return torch.cat([half[1:].flip(0) / 2, half[:1], half[1:] / 2])


def preemphasis_taps(dtype: torch.dtype) -> Tensor:
    """CCi-MOBILE's first-order high-pass and input scale."""
    decay = one_pole_response(0.0012, dtype)
    difference = decay.diff(prepend=decay.new_zeros(1), append=decay.new_zeros(1))
    return 0.5006 * 1059 * 0.00055325 * difference


class AGC(nn.Module):
    """A limiter's gain for each sample: 5 ms attack, and a release of 25 dB in 75 ms."""

    def __init__(self, knee: float, sample_rate: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.knee = constant(knee, dtype)
        self.peak = PeakTracker(10 ** (-25 / (20 * 0.075 * sample_rate)), dtype=dtype)
        attack = 3.912 / (0.005 * sample_rate)
        self.smooth = FIR(attack * one_pole_response(1 - attack, dtype), dtype)

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        peak_state, smooth_state = state or (None, None)
        peak, peak_state = self.peak(x, peak_state)
        # Smoothing the shortfall from 1 lets a zero state mean a gain of 1.
        cut, smooth_state = self.smooth(
            1 - self.knee / torch.maximum(peak, self.knee), smooth_state
        )
        return 1 - cut, (peak_state, smooth_state)


class FrontEnd(nn.Module):
    """The map's front end on (batch, ears, samples). ``taps`` replaces the microphone filter."""

    def __init__(
        self,
        map: Map,
        sample_rate: int,
        taps: Tensor | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.filter: FIR | None = None
        self.agc: AGC | None = None
        if map.front_end == "preemphasis":
            self.filter = FIR(preemphasis_taps(dtype), dtype)
        elif map.front_end == "mic+agc":
            self.filter = FIR(microphone_taps(sample_rate) if taps is None else taps, dtype)
            self.agc = AGC(map.agc_knee, sample_rate, dtype)

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        filter_state, agc_state = state or (None, None)
        if self.filter is not None:
            x, filter_state = self.filter(x, filter_state)
        if self.agc is not None:
            gain, agc_state = self.agc(x, agc_state)
            x = x * gain
        return x, (filter_state, agc_state)

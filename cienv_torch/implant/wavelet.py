"""The recursive wavelet packet strategy: ACE's selection and loudness growth on other envelopes."""

import math

import torch
from torch import Tensor, nn

from ..dsp.framing import Windows, with_history
from ..dsp.stage import State, constant, project, sizes
from ..dsp.stft import hann
from ..dsp.wavelets import WaveletPackets
from ..errors import InputError
from .map import ELECTRODES, Map
from .strategy import Strategy

# At 22,050 Hz: 3 leaves of 1378 Hz, 5 of 689, 6 of 345 and 8 of 172.
LEAVES = (range(0), range(0), range(5, 8), range(5, 10), range(4, 10), range(8))
FRAME_SAMPLES = 2 ** len(LEAVES)
_LEVELS = [level for level, leaves in enumerate(LEAVES, 1) if leaves]


class Envelopes(nn.Module):
    """Rectifies the leaves' coefficients and low-passes them, at one frame every 64 samples."""

    TAPS = 3

    def __init__(self) -> None:
        super().__init__()
        self.windows = Windows(self.TAPS, 1)
        taps = hann(self.TAPS + 1)[1:, None]
        self.low_pass = constant(taps / taps.sum())

    def forward(self, leaves: list[Tensor], state: State = None) -> tuple[Tensor, State]:
        means = [
            # The factor makes a sine's envelope its peak amplitude, as in ACE.
            x.abs().reshape(*sizes(x, 3), -1, FRAME_SAMPLES >> level).mean(-1)
            * (math.pi / 2 * 2 ** (-level / 2))
            for level, x in zip(_LEVELS, leaves, strict=True)
        ]
        joined, state = with_history(torch.cat(means[::-1], 2), state, self.TAPS - 1)
        return project(self.windows(joined), self.low_pass)[..., 0], state


class _Filterbank(nn.Module):
    def __init__(self, wavelet: str) -> None:
        super().__init__()
        self.tree, self.envelopes = WaveletPackets(LEAVES, wavelet), Envelopes()

    def forward(self, audio: Tensor, state: State = None) -> tuple[Tensor, State]:
        tree_state, envelope_state = state or (None, None)
        leaves, tree_state = self.tree(audio, tree_state)
        envelope, envelope_state = self.envelopes(leaves, envelope_state)
        return envelope, (tree_state, envelope_state)


class WaveletStrategy(Strategy):
    """Calls bring multiples of 64 samples. Envelope frames are repeated up to the map's rate."""

    def __init__(
        self,
        map: Map | None = None,
        sample_rate: int = 22050,
        delay_samples: int = 0,
        wavelet: str = "sym8",
    ) -> None:
        map = (map or Map()).model_copy(update={"analysis_rate": sample_rate / FRAME_SAMPLES})
        if map.bands != ELECTRODES:
            raise InputError(f"electrodes: the wavelet strategy needs all {ELECTRODES}")
        super().__init__(map, sample_rate, _Filterbank(wavelet), FRAME_SAMPLES, delay_samples)
        lows = [node / 2**level for level in _LEVELS for node in LEAVES[level - 1]]
        self.edges_hz = [share * sample_rate / 2 for share in sorted([*lows, 1.0])]

"""Mel-frequency cepstral coefficients."""

import math

import torch
import torchaudio.functional as audio_functional
from torch import Tensor, nn

from .framing import with_history
from .stage import State, constant, project
from .stft import Analysis, hann, power

MEL_FLOOR = 1e-12  # Fixed, so that a frame does not depend on louder ones around it.


class MFCC(nn.Module):
    """(batch, channels, samples) to (batch, channels, 2 * coefficients, frames).

    The coefficients are the orthonormal DCT of natural-log powers in HTK mel bands. Their
    differences follow: half the change over the last two frames. Calls may have any length.
    """

    def __init__(
        self,
        sample_rate: int = 16000,
        window_samples: int = 512,
        step_samples: int = 256,
        mel_bands: int = 40,
        coefficients: int = 13,
        call_samples: int = 1,
    ) -> None:
        super().__init__()
        self.step_samples, self.size = step_samples, 2 * coefficients
        self.analysis = Analysis(hann(window_samples), step_samples, call_samples)
        bins, top_hz = self.analysis.bins, sample_rate / 2
        self.mel = constant(
            audio_functional.melscale_fbanks(bins, 0, top_hz, mel_bands, sample_rate)
        )
        self.dct = constant(audio_functional.create_dct(coefficients, mel_bands, "ortho"))
        self.silence = constant(math.log(MEL_FLOOR) * self.dct.sum(0)[:, None])

    def forward(self, audio: Tensor, state: State = None) -> tuple[Tensor, State]:
        frame_state, history = state or (None, None)
        spectrum, frame_state = self.analysis(audio, frame_state)
        cepstrum = project((project(power(spectrum).mT, self.mel) + MEL_FLOOR).log(), self.dct).mT
        joined, history = with_history(cepstrum - self.silence, history, 2)
        differences = (joined[..., 2:] - joined[..., :-2]) / 2
        return torch.cat([cepstrum, differences], -2), (frame_state, history)

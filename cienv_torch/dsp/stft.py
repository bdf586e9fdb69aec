"""Short-time spectra with a long memory and a short delay.

The analysis window rises slowly and falls within one hop, and synthesis uses only the last two
hops of a frame. Frequency resolution then follows the frame's size, and latency the hop.
"""

import torch
from torch import Tensor, nn

from .framing import Framer, with_history
from .stage import State, constant, project, sizes


def hann(size: int) -> Tensor:
    """The periodic Hann window."""
    return torch.hann_window(size, dtype=torch.float64)


def low_delay_window(size: int, hop: int) -> Tensor:
    """Halves of two square-root Hann windows: ``size - hop`` rising, ``hop`` falling."""
    return torch.cat([hann(2 * (size - hop))[: size - hop], hann(2 * hop)[hop:]]).sqrt()


class RealDFT(nn.Module):
    """Frames to their real parts followed by their imaginary parts, along the last axis.

    Scaled so that white noise has its variance as the power of each bin.
    """

    def __init__(self, window: Tensor) -> None:
        super().__init__()
        self.window = constant(window / window.norm())

    def forward(self, frames: Tensor) -> Tensor:
        if not frames.numel():  # FFT libraries refuse an empty batch.
            return nn.functional.pad(frames, (0, 2))
        spectrum = torch.fft.rfft(frames * self.window)
        return torch.cat([spectrum.real, spectrum.imag], -1)


class Analysis(nn.Module):
    """(batch, channels, samples) to (batch, channels, 2 * bins, hops); see `RealDFT`."""

    def __init__(self, window: Tensor, hop_samples: int, call_samples: int | None = None) -> None:
        super().__init__()
        self.bins = len(window) // 2 + 1
        self.framer = Framer(len(window), hop_samples, call_samples or hop_samples)
        self.dft = RealDFT(window)

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        frames, state = self.framer(x, state)
        return self.dft(frames).mT, state


def power(spectrum: Tensor) -> Tensor:
    """(batch, channels, bins, hops) from what `Analysis` returns."""
    values = spectrum.mT
    real, imaginary = (values * values).split(int(values.shape[-1]) // 2, -1)
    return (real + imaginary).mT


def mean_power(spectrum: Tensor) -> Tensor:
    """(batch, bins, hops): the power averaged over the channels."""
    each = power(spectrum).mT
    batch, channels, bins = int(each.shape[0]), int(each.shape[1]), int(each.shape[-1])
    return (each.reshape(batch, -1, bins) if channels == 1 else each.mean(1)).mT


class Synthesis(nn.Module):
    """Overlap-add for `Analysis` with a `low_delay_window`. The output is one hop late."""

    def __init__(self, size: int, hop_samples: int) -> None:
        super().__init__()
        self.hop_samples = hop_samples
        window = low_delay_window(size, hop_samples)
        unit = torch.eye(size // 2 + 1, dtype=torch.complex128)
        inverse = torch.fft.irfft(torch.cat([unit, 1j * unit]), size)[:, -2 * hop_samples :]
        taper = hann(2 * hop_samples) / window[-2 * hop_samples :].clamp_min(1e-12)
        self.inverse = constant(inverse * taper * window.norm())

    def forward(self, spectrum: Tensor, state: State = None) -> tuple[Tensor, State]:
        hop = self.hop_samples
        head, tail = project(spectrum.mT, self.inverse).split(hop, -1)
        # A row of ones travels with the tail. It is still zero on the very first hop, and mutes
        # what the gains would smear into the time before the signal began.
        tails, state = with_history(nn.functional.pad(tail, (0, 1), value=1.0).mT, state, 1)
        tail, started = tails.mT[..., :-1, :].split([hop, 1], -1)
        return (tail + head * started).reshape(*sizes(spectrum, 2), -1), state

"""Batched changes of colour and space, which widen a small corpus."""

import torch
from torch import Tensor, nn

KNOTS = 9


def equalise(x: Tensor, gains_db: Tensor, response: Tensor | None = None) -> Tensor:
    """Filters (batch, 1, samples) by a curve through (batch, `KNOTS`) gains, about an octave apart.

    An item with a non-zero ``response`` also goes through that room, wrapping round.
    """
    samples = x.shape[-1]
    spectrum = torch.fft.rfft(x)
    curve = 10 ** (nn.functional.interpolate(gains_db[:, None], 256, mode="linear") / 20)
    octaves = torch.linspace(1, 2**7, spectrum.shape[-1], device=x.device).log2()
    spectrum = spectrum * curve[..., (octaves * 255 / 7).long()]
    if response is not None and len(rooms := response.flatten(1).any(1).nonzero()[:, 0]):
        spectrum[rooms] *= torch.fft.rfft(response[rooms], samples)
    return torch.fft.irfft(spectrum, samples)

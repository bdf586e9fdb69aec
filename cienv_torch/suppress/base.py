"""What a suppressor is given."""

from typing import NamedTuple

from torch import Tensor


class Heard(NamedTuple):
    """A suppressor maps this to gains of (batch, bins, hops), from 0 to 1."""

    audio: Tensor  # (batch, ears, samples)
    power: Tensor  # (batch, bins, hops), averaged over the ears.
    scene: Tensor  # (batch, scenes, hops), probabilities.

"""A small feed-forward classifier."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from ..errors import InputError
from .scorer import Scorer

_ACTIVATIONS = {"sigmoid": nn.Sigmoid, "relu": nn.ReLU}


class MLP(Scorer):
    """By default Hazrati's network: two sigmoid layers of seven, then one linear output a class."""

    def __init__(
        self,
        size: int = 66,
        classes: int = 4,
        hidden: Sequence[int] = (7, 7),
        activation: str = "sigmoid",
    ) -> None:
        super().__init__(size, classes)
        if activation not in _ACTIVATIONS:
            raise InputError(f"activation must be sigmoid or relu, not {activation!r}")
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([size, *hidden]):
            self.layers.extend([nn.Linear(inputs, outputs), _ACTIVATIONS[activation]()])
        self.layers.append(nn.Linear([size, *hidden][-1], classes))

    def score(self, x: Tensor) -> Tensor:
        return self.layers(x).to(x.dtype)

"""What every source of training scenes provides."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from .recordings import SPLITS, Corpus

Draw = dict[str, Any]
Batch = dict[str, Tensor]
_BLOCK = 1024  # Every stage's slowest rate divides this.


class Source:
    """Scenes in two steps: `draw` reads the ingredients, and `render` mixes a batch on its device.

    A rendered batch has ``noisy`` and ``clean`` (batch, channels, samples), and may have ``label``
    (an index into ``labels``), ``onset`` (the sample from which the label holds), ``speech``
    (whether the target is speech), ``noise`` (the noise alone) and ``kept`` (alarms and music).
    """

    # All that it reads, so that a run can tell whether its data has changed.
    corpora: Sequence[Corpus] = ()

    def __init__(self, sample_rate: int, seconds: float, labels: Sequence[str] = ()) -> None:
        self.sample_rate, self.labels = sample_rate, list(labels)
        self.samples = max(1, round(seconds * sample_rate / _BLOCK)) * _BLOCK

    def draw(self, rng: np.random.Generator, split: str) -> Draw:
        raise NotImplementedError

    def render(self, drawn: Batch) -> Batch:
        return drawn


class Numbered(Dataset[Draw]):
    """Scene ``n`` of a split is the same in every process and on every run with that seed."""

    def __init__(self, source: Source, split: str, seed: int) -> None:
        self.source, self.split, self.seed = source, split, seed

    def __getitem__(self, index: int) -> Draw:
        rng = np.random.default_rng([self.seed, SPLITS.index(self.split), index])
        drawn = self.source.draw(rng, self.split)
        # A copy only of what torch cannot take as it is.
        drawn = {key: np.require(value, None, ["C", "W"]) for key, value in drawn.items()}
        return {k: v.astype(np.float32) if v.dtype == float else v for k, v in drawn.items()}

"""What processing gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..chain import Output


@dataclass(frozen=True)
class Result:
    """Arrays of the input's kind, NumPy or torch, with time as the last axis."""

    enhanced: Any  # Shaped like the input, at its rate and level, and in step with it.
    magnitude: Any  # (ears, channels, frames), float32 from 0 to 1, lowest band first.
    current_level: Any  # The same shape, uint8.
    scene: Any  # (scenes, hops), probabilities.
    selected: Any  # As magnitude, bool: the maxima, idle ones included.
    scenes: Sequence[str]
    electrodes: Sequence[int]
    rate_hz: float
    input_gain_db: float

    def shaped_like(self, audio: Any) -> "Result":
        result = replace(self, enhanced=self.enhanced[0]) if np.ndim(audio) == 1 else self
        if not isinstance(audio, torch.Tensor):
            return result
        arrays = {name: getattr(result, name) for name in Output._fields}
        tensors: dict[str, Any] = {
            k: torch.tensor(v, device=audio.device) for k, v in arrays.items()
        }
        return replace(result, **tensors)


def join(results: Sequence[Result]) -> Result:
    """Consecutive NumPy results as one."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(result, name) for result in results], -1)
        for name in Output._fields
    }
    return replace(results[-1], **arrays)

"""What every stage shares: ``y, state = stage(x, state)``.

Time is the last axis. State is a nest of tuples of tensors; ``None`` starts, and means all zeros.
Its tensors lead with the batch axis, except phase counters: those are scalars that the batch
shares, and they stay on the CPU because they decide shapes.
"""

from typing import Any

import torch
from torch import Tensor, nn

State = Any


def constant(values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
    """A buffer that follows from the settings, and so stays out of checkpoints."""
    return nn.Buffer(torch.as_tensor(values, dtype=dtype).contiguous(), persistent=False)


def project(x: Tensor, matrix: Tensor) -> Tensor:
    """``x @ matrix`` at full precision: mixed precision suits networks, not filters."""
    if x.is_meta or not torch.is_autocast_enabled(x.device.type):
        return x @ matrix
    with torch.autocast(x.device.type, enabled=False):
        return x.to(matrix.dtype) @ matrix


def straight_through(exact: Tensor, smooth: Tensor) -> Tensor:
    """The value of ``exact`` with the gradient of ``smooth``."""
    return exact.detach() + (smooth - smooth.detach()) if smooth.requires_grad else exact


def sizes(x: Tensor, count: int) -> list[int]:
    """The first ``count`` sizes as plain numbers, which an export folds into the graph."""
    return [int(size) for size in x.shape[:count]]


def phase(counter: Tensor | None) -> Tensor:
    """A phase counter's value."""
    return torch.zeros((), dtype=torch.long, device="cpu") if counter is None else counter


def winner(scores: Tensor) -> Tensor:
    """One-hot of the largest score along axis 1, with the gradient of a softmax."""
    classes = torch.arange(int(scores.shape[1]), device=scores.device)
    classes = classes.reshape(-1, *[1] * (scores.dim() - 2))
    hard = (scores.argmax(1, keepdim=True) == classes).to(scores.dtype)
    return straight_through(hard, scores.softmax(1))

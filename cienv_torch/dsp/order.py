"""Order statistics. They are modules so that an export can give them another form."""

from torch import Tensor, nn


class Weakest(nn.Module):
    """The ``count`` smallest values along the last axis, and where. Ties go to the lower index."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        values, indices = x.sort(stable=True, dim=-1)
        return values[..., : self.count], indices[..., : self.count]


class RunningMax(nn.Module):
    """The cumulative maximum along a last axis of ``size`` non-negative values."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        return x.cummax(-1).values

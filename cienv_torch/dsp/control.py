"""The two kinds of control flow that survive export: a loop over time and a slower rate."""

import torch
from torch import Tensor, nn

from .framing import with_history
from .stage import State, constant, phase


class Scan(nn.Module):
    """Runs ``y, carry = step(x, carry)`` over time. It stays a loop when exported.

    ``x`` is (batch, features, frames), and the carry one tensor of (batch, ``carry_size``).
    """

    def __init__(self, step: nn.Module, carry_size: int) -> None:
        super().__init__()
        self.step, self.carry_size = step, carry_size

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        if state is None:
            state = x.new_zeros(x.shape[0], self.carry_size)
        step, outputs = self.step.forward, []
        for frame in x.permute(2, 0, 1).contiguous():
            y, state = step(frame, state)
            outputs.append(y)
        return torch.stack(outputs).permute(1, 2, 0), state


class _Leak(nn.Module):
    def __init__(self, keep: float) -> None:
        super().__init__()
        self.keep = constant(keep)

    def forward(self, x: Tensor, carry: Tensor) -> tuple[Tensor, Tensor]:
        carry = x + self.keep * carry
        return carry, carry


class LeakySum(Scan):
    """``y[t] = x[t] + keep * y[t - 1]`` for each feature."""

    def __init__(self, features: int, keep: float) -> None:
        super().__init__(_Leak(keep), features)
        self.keep = keep


class Branch(nn.Module):
    """Runs one of two stages with like outputs. It stays a branch when exported.

    Their state is ``(shared, private)``, and ``otherwise`` leaves the second part alone.
    """

    def __init__(self, then: nn.Module, otherwise: nn.Module) -> None:
        super().__init__()
        self.then, self.otherwise = then, otherwise

    def forward(
        self, condition: Tensor, x: tuple[Tensor, ...], state: State
    ) -> tuple[Tensor, State]:
        return self.then(x, state) if condition else self.otherwise(x, state)


class _Advance(nn.Module):
    """Feeds the slow stage the blocks that are due, and gives each hop the newest result."""

    def __init__(self, stage: nn.Module, period_hops: int, hop_size: int) -> None:
        super().__init__()
        self.stage, self.period_hops, self.hop_size = stage, period_hops, hop_size

    def forward(self, x: tuple[Tensor, ...], state: State) -> tuple[Tensor, State]:
        buffer, wait, hops = x
        held, inner = state or (None, None)
        period = self.period_hops
        blocks = torch.div(hops - wait + (period - 1), period, rounding_mode="trunc")
        start = wait * self.hop_size
        y, inner = self.stage(buffer[..., start : start + blocks * (period * self.hop_size)], inner)
        y = y.mT
        y = torch.cat([torch.zeros_like(y[:, :1]) if held is None else held, y], 1)
        since = torch.arange(hops, device=y.device) + (period - wait)  # type: ignore[call-overload]
        newest = torch.div(since, period, rounding_mode="trunc")
        return y.index_select(1, newest), (y[:, -1:], inner)


class _Hold(nn.Module):
    def forward(self, x: tuple[Tensor, ...], state: State) -> tuple[Tensor, State]:
        return state[0].repeat(1, x[2], 1), state


class Every(nn.Module):
    """Runs a stage once every ``period_hops`` hops, and holds its result between.

    Input is (batch, features, hops * ``hop_size``) and output (batch, outputs, hops). The stage
    is given whole blocks of ``period_hops`` hops and returns one frame for each. The first block
    ends with the first hop, so there is a result from the start.
    """

    def __init__(self, stage: nn.Module, period_hops: int, hop_size: int = 1) -> None:
        super().__init__()
        self.period_hops, self.hop_size = period_hops, hop_size
        self.branch = Branch(_Advance(stage, period_hops, hop_size), _Hold())

    @property
    def stage(self) -> nn.Module:
        return self.get_submodule("branch.then.stage")

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        if self.period_hops == 1:
            return self.stage(x, state)
        history, wait, inner = state or (None, None, None)
        wait = phase(wait)
        hops = torch.as_tensor(x.shape[-1], device="cpu")
        if self.hop_size > 1:
            hops = torch.div(hops, self.hop_size, rounding_mode="trunc")
        buffer, history = with_history(x, history, (self.period_hops - 1) * self.hop_size)
        y, inner = self.branch(wait < hops, (buffer, wait, hops), inner)
        return y.mT, (history, (wait - hops) % self.period_hops, inner)

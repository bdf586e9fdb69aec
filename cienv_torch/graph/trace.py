"""Tracing a chain without unrolling its loops or freezing its branches.

Each `Scan` and `Branch` is swapped for a stand-in that a back end makes from its traced parts.
The swap works from the inside out, on a copy, with the inputs that a dry run recorded.
"""

import copy
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from ..chain import Chain, Controls
from ..dsp.control import Branch, Scan
from ..dsp.stage import State
from .state import Layout

OUTPUTS = ("enhanced", "magnitude", "current_level", "scene", "next_state")
_DRY_RUN_SAMPLES = 2048
Example = tuple[Tensor, ...]


class Backend(Protocol):
    def loop(self, step: nn.Module, example: Example) -> nn.Module:
        """A module ``(frames, carry) -> (outputs, carry)`` that runs ``step`` along axis 0."""

    def branch(self, then: nn.Module, otherwise: nn.Module, example: Example) -> nn.Module:
        """A module ``(condition, *inputs)`` that gives what the chosen arm gives."""

    def lower(self, module: nn.Module) -> nn.Module:
        """``module``, or an equal one in operators that the back end has."""


class Flat(nn.Module):
    """A chain with an exported graph's inputs and outputs.

    A graph for recordings also takes ``end_sample`` and gives ``selected``.
    """

    def __init__(self, chain: Chain, channels: int, for_recordings: bool = False) -> None:
        super().__init__()
        self.chain = chain
        audio = _probe(channels)
        self.layout = Layout(chain(audio)[1])
        self.inputs = ["audio", "state", *Controls._fields, *["end_sample"] * for_recordings]
        self.outputs = [*OUTPUTS, *["selected"] * for_recordings]
        rest = [*Controls(), *[len(audio)] * for_recordings]
        self.example = (audio, torch.zeros(1, self.layout.size), *(torch.tensor([v]) for v in rest))

    def forward(self, audio: Tensor, state: Tensor, *settings: Tensor) -> tuple[Tensor, ...]:
        controls, end = Controls(*settings[:3]), settings[3:]
        out, state = self.chain(audio, self.layout.unpack(state), controls, *end)
        named = out._asdict() | {"next_state": self.layout.pack(state)}
        return tuple(named[name] for name in self.outputs)


def _probe(channels: int) -> Tensor:
    return torch.linspace(0, 900, channels * _DRY_RUN_SAMPLES).sin().reshape(1, channels, -1) / 10


class _Arm(nn.Module):
    """One side of a branch. Private state stays packed outside, so an idle arm costs little."""

    def __init__(self, stage: nn.Module, layout: Layout | None) -> None:
        super().__init__()
        self.stage, self.layout = stage, layout

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        *x, shared, packed = inputs
        private = packed if self.layout is None else self.layout.unpack(packed)
        y, (shared, private) = self.stage(tuple(x), (shared, private))
        return y, shared, private if self.layout is None else self.layout.pack(private)


class _ScanStandIn(nn.Module):
    def __init__(self, scan: Scan, x: Tensor, backend: Backend) -> None:
        super().__init__()
        self.start = torch.zeros(x.shape[0], scan.carry_size)
        self.loop = backend.loop(scan.step, (x[..., 0].contiguous(), self.start))

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        y, state = self.loop(x.permute(2, 0, 1), self.start if state is None else state)
        return y.permute(1, 2, 0), state


class _BranchStandIn(nn.Module):
    def __init__(self, branch: Branch, x: Example, backend: Backend) -> None:
        super().__init__()
        shared, private = branch.then(x, None)[1]
        layout = Layout(private)
        self.start = torch.zeros_like(shared), torch.zeros(1, layout.size)
        arms = _Arm(branch.then, layout), _Arm(branch.otherwise, None)
        self.branch = backend.branch(*arms, (*x, *self.start))

    def forward(self, condition: Tensor, x: Example, state: State) -> tuple[Tensor, State]:
        y, *rest = self.branch(condition, *x, *(state or self.start))
        return y, tuple(rest)


def traceable(chain: Chain, channels: int, backend: Backend) -> Chain:
    """A copy of ``chain`` whose trace holds for any input. Call it without gradients."""
    chain = copy.deepcopy(chain).cpu().eval().requires_grad_(False)
    seen: dict[nn.Module, Any] = {}
    hooks = [
        module.register_forward_pre_hook(seen.__setitem__)
        for module in chain.modules()
        if isinstance(module, Scan | Branch)
    ]
    chain(_probe(channels))
    for hook in hooks:
        hook.remove()

    def swap(module: nn.Module) -> nn.Module:
        for name, child in list(module.named_children()):
            setattr(module, name, swap(child))
        if (lowered := backend.lower(module)) is not module or module not in seen:
            return lowered
        if isinstance(module, Scan):
            return _ScanStandIn(module, seen[module][0], backend)
        assert isinstance(module, Branch)
        return _BranchStandIn(module, seen[module][1], backend)

    swap(chain)
    return chain

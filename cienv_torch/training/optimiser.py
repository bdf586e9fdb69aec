"""Muon for weight matrices and AdamW for the rest, as one optimiser."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn


class MuonAdamW(torch.optim.Optimizer):
    """Muon's orthogonalised steps get more from the few updates that a CPU can afford."""

    def __init__(
        self, parameters: Iterable[tuple[str, nn.Parameter]], lr: float, weight_decay: float
    ) -> None:
        matrices, others = list[nn.Parameter](), list[nn.Parameter]()
        for name, parameter in parameters:
            hidden = parameter.dim() == 2 and ".weight" in name and ".head." not in name
            (matrices if hidden and min(parameter.shape) > 8 else others).append(parameter)
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, lr, betas=(0.9, 0.98), weight_decay=0.0)
        ]
        if matrices:
            muon = torch.optim.Muon(matrices, lr, weight_decay, adjust_lr_fn="match_rms_adamw")
            self.parts.append(muon)
        super().__init__([*others, *matrices], {"lr": lr})
        self._share_groups()

    def _share_groups(self) -> None:
        self.param_groups = [group for part in self.parts for group in part.param_groups]

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for part in self.parts:
            part.step()
        return loss

    def state_dict(self) -> dict[str, Any]:
        return {"parts": [part.state_dict() for part in self.parts]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for part, state in zip(self.parts, state_dict["parts"], strict=True):
            part.load_state_dict(state)
        self._share_groups()


def rate_factor(step: int, steps: int, decay_share: float) -> float:
    """Warm up, hold, then fall to zero. A run can be made longer while it holds."""
    warm_up = (step + 1) / min(100, steps // 10 + 1)
    return max(0.0, min(1.0, warm_up, (steps - step) / (decay_share * steps)))

"""The optimiser and its schedule."""

from typing import Any

import torch
from pytorch_optimizer import SOAP
from torch import nn


def make_optimiser(model: nn.Module, lr: float, weight_decay: float) -> torch.optim.Optimizer:
    """SOAP: its preconditioned steps get more from the few updates that a CPU can afford."""
    weights, others = list[nn.Parameter](), list[nn.Parameter]()
    for name, parameter in model.named_parameters():
        (weights if parameter.dim() > 1 and ".weight" in name else others).append(parameter)
    # The others, such as combs, start from a meaningful shape that decay would wear away.
    decayed: dict[str, Any] = {"params": weights, "weight_decay": weight_decay}
    return SOAP(
        [decayed, {"params": others}],
        lr,
        betas=(0.93, 0.99),
        shampoo_beta=0.98,
        weight_decay=0.0,
        precondition_frequency=20,
    )


def rate_factor(step: int, steps: int, decay_share: float) -> float:
    """Warm up, hold, then fall to zero. A run can be made longer while it holds."""
    warm_up = (step + 1) / min(100, steps // 10 + 1)
    return max(0.0, min(1.0, warm_up, (steps - step) / (decay_share * steps)))

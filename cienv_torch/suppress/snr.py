"""The a priori and a posteriori SNR of each bin, and the log-MMSE gain that follows from them."""

import torch
from torch import Tensor, nn

from ..dsp.bands import POWER_FLOOR
from ..dsp.control import Every, Scan
from ..dsp.stage import State

MIN_PRIOR, MAX_POSTERIOR = 10 ** (-35 / 10), 1e6
UPDATE_S = 0.016


def logmmse_power_gain(prior: Tensor, posterior: Tensor) -> Tensor:
    """The square of Ephraim and Malah's gain, with exp(E1(v)) as a rational fit good to 1e-5."""
    wiener = prior / (1 + prior)
    v = (wiener * posterior).clamp(1e-10, 50)
    ratio = ((v + 4.6819407) * v + 7.5627621) / (((v + 5.3931468) * v + 13.469827) * v)
    return wiener * wiener * (1 + torch.exp(-v) * ratio)


def posterior_snr(power: Tensor, noise: Tensor) -> Tensor:
    # Bounded inside the quotient: with no noise, a clamp after it would leave an infinite gradient.
    return (power / (noise + power / MAX_POSTERIOR + POWER_FLOOR)).clamp_min(1e-6)


class DecisionDirected(nn.Module):
    """One step: the a posteriori SNR to the estimated speech power over the noise."""

    def __init__(self, smoothing: float) -> None:
        super().__init__()
        self.smoothing = smoothing

    def prior(self, posterior: Tensor, last_estimate: Tensor) -> Tensor:
        now = (posterior - 1).relu()
        return (self.smoothing * last_estimate + (1 - self.smoothing) * now).clamp_min(MIN_PRIOR)

    def forward(self, posterior: Tensor, last_estimate: Tensor) -> tuple[Tensor, Tensor]:
        estimate = logmmse_power_gain(self.prior(posterior, last_estimate), posterior) * posterior
        return estimate, estimate


class _Recursions(nn.Module):
    def __init__(self, masker: nn.Module, rule: DecisionDirected, bins: int, period: int) -> None:
        super().__init__()
        self.masker, self.estimate = masker, Scan(rule, bins)
        self.bins, self.period = bins, period

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        masker_state, estimate_state = state or (None, None)
        x = x.mT.reshape(int(x.shape[0]), -1, self.period, int(x.shape[1])).mean(2).mT
        noise, masker_state = self.masker(x, masker_state)
        posterior = posterior_snr(x[:, : self.bins], noise)
        estimate, estimate_state = self.estimate(posterior, estimate_state)
        return torch.cat([noise.mT, estimate.mT], -1).mT, (masker_state, estimate_state)


def update_period(hop_s: float) -> int:
    """Hops between steps of the recursions."""
    return max(1, round(UPDATE_S / hop_s))


class SNREstimator(nn.Module):
    """Power (batch, bins, hops) to ``(prior, posterior)``.

    ``masker`` is a stage that estimates the unwanted power; rows after the bins are for it alone.
    The recursions step every `update_period` hops, and each hop joins their newest result with
    its own power.
    """

    def __init__(self, masker: nn.Module, bins: int, hop_s: float, smoothing: float) -> None:
        super().__init__()
        self.bins, self.rule = bins, DecisionDirected(smoothing)
        period = update_period(hop_s)
        self.slow = Every(_Recursions(masker, self.rule, bins, period), period)

    def forward(self, x: Tensor, state: State = None) -> tuple[tuple[Tensor, Tensor], State]:
        held, state = self.slow(x, state)
        noise, estimate = held.mT.split(self.bins, -1)
        posterior = posterior_snr(x.mT[..., : self.bins], noise)
        return (self.rule.prior(posterior, estimate).mT, posterior.mT), state

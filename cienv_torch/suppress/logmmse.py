"""The fixed log-MMSE suppressor."""

from torch import Tensor, nn

from ..dsp.stage import State
from .base import Heard
from .noise import NoiseTracker
from .snr import SNREstimator, logmmse_power_gain, update_period


def logmmse_gain(prior: Tensor, posterior: Tensor) -> Tensor:
    """At most 1: a suppressor never amplifies."""
    return logmmse_power_gain(prior.mT, posterior.mT).clamp_max(1.0).sqrt().mT


def noise_snr(sample_rate: int, hop_samples: int, bins: int, smoothing: float) -> SNREstimator:
    hop_s = hop_samples / sample_rate
    return SNREstimator(NoiseTracker(bins, update_period(hop_s) * hop_s), bins, hop_s, smoothing)


class LogMMSE(nn.Module):
    """Gains for a power spectrogram of (batch, bins, hops), or for what a chain has heard."""

    def __init__(
        self,
        sample_rate: int = 16000,
        hop_samples: int = 64,
        bins: int = 257,
        smoothing: float = 0.98,
    ) -> None:
        super().__init__()
        self.snr = noise_snr(sample_rate, hop_samples, bins, smoothing)

    def forward(self, x: Heard | Tensor, state: State = None) -> tuple[Tensor, State]:
        snrs, state = self.snr(x.power if isinstance(x, Heard) else x, state)
        return logmmse_gain(*snrs), state

"""A treatment for each environment: none, against noise, against late reverberation, or both."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..dsp.control import LeakySum
from ..dsp.framing import with_history
from ..dsp.stage import State, constant, project
from .base import Heard
from .logmmse import logmmse_gain
from .noise import NoiseTracker
from .snr import SNREstimator, update_period

EARLY_S = 0.05


class LateReverb(nn.Module):
    """The power of late reverberation, taken as earlier power that has decayed exponentially.

    This is Polack's statistical room, with one ``t60_s`` assumed for all rooms. ``late_share`` is
    the part of a steady sound's power that counts as late.
    """

    def __init__(self, bins: int, frame_s: float, t60_s: float, late_share: float) -> None:
        super().__init__()
        keep = 10 ** (-6 * frame_s / t60_s)
        self.delay, self.scale = max(1, round(EARLY_S / frame_s)), late_share * (1 - keep)
        self.decay = LeakySum(bins, keep)

    def forward(self, power: Tensor, state: State = None) -> tuple[Tensor, State]:
        history, decay_state = state or (None, None)
        joined, history = with_history(power, history, self.delay)
        late, decay_state = self.decay(joined[..., : -self.delay] * self.scale + 1e-30, decay_state)
        return late, (history, decay_state)


class _Maskers(nn.Module):
    def __init__(self, noise: NoiseTracker, reverb: LateReverb, bins: int) -> None:
        super().__init__()
        self.noise, self.reverb, self.bins = noise, reverb, bins

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        noise_state, reverb_state = state or (None, None)
        power, in_noise, in_room = x.split([self.bins, 1, 1], 1)
        noise, noise_state = self.noise(power, noise_state)
        late, reverb_state = self.reverb(power, reverb_state)
        return in_noise * noise + in_room * late, (noise_state, reverb_state)


class Treatments(nn.Module):
    """Log-MMSE against the maskers in the scene's name: ``noise``, ``reverb`` or neither."""

    def __init__(
        self,
        sample_rate: int,
        hop_samples: int,
        bins: int,
        scenes: Sequence[str],
        smoothing: float = 0.95,
        t60_s: float = 0.6,
        late_share: float = 0.06,
    ) -> None:
        super().__init__()
        hop_s = hop_samples / sample_rate
        frame_s = update_period(hop_s) * hop_s
        maskers = _Maskers(
            NoiseTracker(bins, frame_s), LateReverb(bins, frame_s, t60_s, late_share), bins
        )
        self.snr = SNREstimator(maskers, bins, hop_s, smoothing)
        named = [("noise" in scene, "reverb" in scene) for scene in scenes]
        self.needs = constant([[noise, room, noise or room] for noise, room in named])

    def forward(self, heard: Heard, state: State = None) -> tuple[Tensor, State]:
        # A treatment fades in between 50 and 75% of the vote, so a few stray votes change nothing.
        maskers, treated = (
            (4 * project(heard.scene.mT, self.needs) - 2).clamp(0, 1).split([2, 1], -1)
        )
        snrs, state = self.snr(torch.cat([heard.power.mT, maskers], -1).mT, state)
        return (1 + treated * (logmmse_gain(*snrs).mT - 1)).mT, state

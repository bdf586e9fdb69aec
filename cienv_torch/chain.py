"""The stages put together. A chain is itself a stage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .dsp.stage import State, constant
from .dsp.stft import Analysis, Synthesis, low_delay_window, mean_power
from .implant.ears import Ears
from .implant.level import MAX_GAIN_DB, STREAM_GAIN_DB
from .suppress.base import Heard

MAX_SAMPLE = 64.0
_NEPERS_PER_DB = math.log(10) / 20


class Controls(NamedTuple):
    """What may change while a chain runs. A tensor has one value, or shape (batch, 1, 1)."""

    strength: Tensor | float = 1.0
    input_gain_db: Tensor | float = STREAM_GAIN_DB
    scene_override: Tensor | float = -1.0  # A scene's index; anything else follows the classifier.


class Output(NamedTuple):
    enhanced: Tensor  # (batch, ears, samples), `delay_samples` late.
    magnitude: Tensor  # (batch, ears, bands, frames)
    current_level: Tensor
    scene: Tensor  # (batch, scenes, hops)
    selected: Tensor  # As magnitude: 1 on the maxima, idle ones included.


def _setting(x: Tensor, low: float, high: float) -> Tensor:
    return torch.where(x.isnan(), 0.0, x).clamp(low, high)


class Chain(nn.Module):
    """Scene, suppression and stimulation for (batch, 1 or 2 ears, whole hops of samples).

    The ears share one scene and one set of gains, so their level difference survives.
    """

    def __init__(
        self,
        ears: Ears,
        classifier: nn.Module | None = None,
        suppressor: nn.Module | None = None,
        scenes: Sequence[str] = ("unknown",),
        sample_rate: int = 16000,
        hop_samples: int = 64,
        frame_samples: int = 512,
        floor_db: float = -35.0,
    ) -> None:
        super().__init__()
        self.ears, self.classifier, self.suppressor = ears, classifier, suppressor
        self.scenes, self.sample_rate, self.hop_samples = list(scenes), sample_rate, hop_samples
        self.floor_db = floor_db
        self.delay_samples = 0 if suppressor is None else hop_samples
        self.latency_samples = self.delay_samples + hop_samples
        self.analysis = Analysis(low_delay_window(frame_samples, hop_samples), hop_samples)
        self.synthesis = Synthesis(frame_samples, hop_samples)
        self.scene_numbers = constant(torch.arange(len(scenes))[:, None])

    def recognise(self, audio: Tensor, state: State, override: Tensor) -> tuple[Tensor, State]:
        """Scene probabilities for audio at its presentation level."""
        if self.classifier is None:
            first = audio[:, :1, :: self.hop_samples].detach()
            scene = first * 0 + torch.full_like(self.scene_numbers, 1 / len(self.scenes))
        else:
            scene, state = self.classifier(audio, state)
        chosen = (override == self.scene_numbers.T).to(scene.dtype)
        return (chosen + scene.mT * (1 - chosen.sum(-1, keepdim=True))).mT, state

    def enhance(
        self, audio: Tensor, scene: Tensor, state: State, strength: Tensor | float = 1.0
    ) -> tuple[Tensor, State]:
        """The audio with the suppressor's gains applied, `delay_samples` late."""
        if self.suppressor is None:
            return audio, None
        analysis_state, gain_state, synthesis_state = state or (None, None, None)
        spectrum, analysis_state = self.analysis(audio, analysis_state)
        gain, gain_state = self.suppressor(Heard(audio, mean_power(spectrum), scene), gain_state)
        # Strength scales the floor in dB, so residual noise falls evenly from bypass to full.
        floor = torch.as_tensor(strength * (self.floor_db * _NEPERS_PER_DB)).exp()
        gain = floor + (1 - floor) * gain.mT
        spectrum = (spectrum.mT * torch.cat([gain, gain], -1).unsqueeze(1)).mT
        enhanced, synthesis_state = self.synthesis(spectrum, synthesis_state)
        return enhanced, (analysis_state, gain_state, synthesis_state)

    def forward(
        self,
        audio: Tensor,
        state: State = None,
        controls: Controls = Controls(),
        end_sample: int | None = None,
    ) -> tuple[Output, State]:
        """``end_sample`` marks where a recording ends in the enhanced audio of this call."""
        scene_state, enhance_state, ears_state = state or (None, None, None)
        strength, gain_db, override = (
            value if isinstance(value, Tensor) else audio.new_tensor(value) for value in controls
        )
        gain = (_setting(gain_db, -MAX_GAIN_DB, MAX_GAIN_DB) * _NEPERS_PER_DB).exp()
        # What is not finite becomes silence, so that it never reaches the state.
        audio = torch.where(audio.abs() < math.inf, audio, 0.0).clamp(-MAX_SAMPLE, MAX_SAMPLE)
        scene, scene_state = self.recognise(audio * gain, scene_state, override)
        enhanced, enhance_state = self.enhance(
            audio, scene, enhance_state, _setting(strength, 0, 1)
        )
        pulses, ears_state = self.ears(enhanced * gain, ears_state, end_sample)
        output = Output(enhanced, pulses.magnitude, pulses.current_level, scene, pulses.selected)
        return output, (scene_state, enhance_state, ears_state)

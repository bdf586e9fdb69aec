"""The neural scene classifier."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..dsp.bands import POWER_FLOOR, RunningLevels, band_matrices
from ..dsp.control import Every
from ..dsp.framing import with_history
from ..dsp.recurrent import LSTM
from ..dsp.stage import State, constant, project
from ..dsp.stft import Analysis, hann, mean_power
from .vote import Hysteresis

SCENES = (
    "speech", "speech_noise", "speech_reverb", "speech_noise_reverb", "noise", "music", "silence",
)  # fmt: skip
FRAME_SAMPLES = 256
BLOCK_FRAMES = 4
SILENT_BLOCKS = 8  # Gaps of digital silence shorter than this belong to the scene around them.


class SceneNetwork(nn.Module):
    """Blocks of audio to one logit a scene and block. The last scene is ``silence``."""

    def __init__(self, sample_rate: int, scenes: int, width: int, bands: int = 64) -> None:
        super().__init__()
        self.bands = bands
        self.analysis = Analysis(hann(2 * FRAME_SAMPLES), FRAME_SAMPLES)
        self.pool = constant(band_matrices(self.analysis.bins, bands, sample_rate)[0])
        self.levels = RunningLevels(bands, BLOCK_FRAMES * FRAME_SAMPLES / sample_rate)
        self.local = nn.Sequential(
            nn.Conv1d(2 * BLOCK_FRAMES + 1, width // 2, 8, 4, 2),
            nn.ReLU(),
            nn.Conv1d(width // 2, width, 3, 2, 1),
            nn.ReLU(),
        )
        self.merge = nn.Sequential(nn.Linear(4 * width, width), nn.LayerNorm(width))
        self.time, self.head = LSTM(width, width), nn.Linear(width, scenes - 1)

    def forward(self, audio: Tensor, state: State = None) -> tuple[Tensor, State]:
        frame_state, level_state, past, time_state, signal = state or [None] * 5
        batch, bands = int(audio.shape[0]), self.bands
        spectrum, frame_state = self.analysis(audio, frame_state)
        pooled = project(mean_power(spectrum).mT, self.pool) + POWER_FLOOR
        pooled = pooled.reshape(batch, -1, BLOCK_FRAMES, bands)
        (level, mean, present), level_state = self.levels(pooled.mean(2).log().mT, level_state)
        level, mean = level.mT.unsqueeze(2), mean.mT.unsqueeze(2)
        now = (pooled.log() - mean).clamp(-12, 12).reshape(batch, -1, BLOCK_FRAMES * bands).mT
        both, past = with_history(now, past, 1)
        colour = ((mean - level).clamp(-16, 8)[:, :, 0].mT + 3) * present
        features = torch.cat([both[..., :-1], now, colour], 1).permute(2, 0, 1)
        local = self.local(features.reshape(-1, 2 * BLOCK_FRAMES + 1, bands) * 0.4)
        width = int(local.shape[1])
        # Pooling over the lower and the upper half keeps it from learning recordings by heart.
        halves = local.reshape(-1, batch, 1, 2 * width, int(local.shape[2]) // 2)
        recent, signal = with_history(present, signal, SILENT_BLOCKS - 1)
        silent = 1 - nn.functional.max_pool1d(recent, SILENT_BLOCKS, 1)
        h = self.merge(torch.cat([halves.mean(-1), halves.amax(-1)], -1))
        h, time_state = self.time(h, silent.permute(2, 0, 1).unsqueeze(2), time_state)
        logits = self.head(h).to(audio.dtype)[:, :, 0].permute(1, 2, 0)
        silence = 80 * silent - 40
        return torch.cat([logits, silence], 1), (frame_state, level_state, past, time_state, signal)


class _Decider(nn.Module):
    def __init__(self, network: SceneNetwork, steady: Hysteresis) -> None:
        super().__init__()
        self.network, self.steady = network, steady

    def forward(self, audio: Tensor, state: State = None) -> tuple[Tensor, State]:
        network_state, steady_state = state or (None, None)
        logits, network_state = self.network(audio, network_state)
        scene, steady_state = self.steady(logits.softmax(1), steady_state)
        return scene, (network_state, steady_state)


class NeuralClassifier(Every):
    """Audio to probabilities of (batch, scenes, hops), whatever its level. Decides every 64 ms."""

    def __init__(
        self,
        sample_rate: int,
        hop_samples: int,
        scenes: Sequence[str] = SCENES,
        width: int = 128,
        memory_s: float = 0.4,
        margin: float = 0.25,
    ) -> None:
        block_samples = BLOCK_FRAMES * FRAME_SAMPLES
        # Silence is not remembered: the first sound ends it.
        keep = math.exp(-block_samples / sample_rate / memory_s)
        steady = Hysteresis([keep] * (len(scenes) - 1) + [0.0], margin)
        decider = _Decider(SceneNetwork(sample_rate, len(scenes), width), steady)
        super().__init__(decider, block_samples // hop_samples, hop_samples)

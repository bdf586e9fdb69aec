"""The neural suppressor.

A recurrent network runs every few hops. It does not set the gains itself: it sets, for each band,
a line from the newest levels to the gain's logit. That light path runs every hop, so an onset
passes at once, without waiting for the network.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..dsp.bands import POWER_FLOOR, RunningLevels, band_matrices
from ..dsp.control import Every
from ..dsp.recurrent import LSTM
from ..dsp.stage import State, constant, project, sizes
from ..dsp.stft import Analysis, hann, mean_power
from .base import Heard

GROUP_BANDS = 4
SLOPES = 3  # On a band's long-window level, its short-window level, and a mix over all bands.
LEVEL_RANGE = 12.0  # Differences of log power are limited to about 52 dB.


class _BandBlock(nn.Module):
    """Mixes across the groups of bands, then remembers within each, with shared weights."""

    def __init__(self, groups: int, width: int) -> None:
        super().__init__()
        self.mix_norm, self.time_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.inward, self.outward = nn.Linear(width, width), nn.Linear(width, width)
        self.gate = nn.Linear(width, width)
        distance = (torch.arange(groups) - torch.arange(groups)[:, None]).abs()
        self.across = nn.Parameter(0.5 * 0.6**distance + 0.02 * torch.randn(groups, groups))
        self.time = LSTM(width, width)

    def forward(self, x: Tensor, reset: Tensor, state: State) -> tuple[Tensor, State]:
        normal = self.mix_norm(x)
        others = self.across[None, None] @ self.inward(normal).relu()
        x = x + self.outward(others * self.gate(normal))
        remembered, state = self.time(self.time_norm(x), reset, state)
        return x + remembered, state


class _WholeBlock(nn.Module):
    """One memory of the whole spectrum: who is talking, and in what."""

    def __init__(self, groups: int, width: int, units: int, narrow: int = 12) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.squeeze, self.expand = nn.Linear(width, narrow), nn.Linear(narrow, width)
        self.time, self.share = LSTM(groups * narrow, units), nn.Linear(units, groups * narrow)

    def forward(self, x: Tensor, reset: Tensor, state: State) -> tuple[Tensor, State]:
        batch, groups = int(x.shape[1]), int(x.shape[2])
        narrow = self.squeeze.out_features
        whole = self.squeeze(self.norm(x)).reshape(-1, batch, 1, groups * narrow)
        whole, state = self.time(whole, reset, state)
        return x + self.expand(self.share(whole).reshape(-1, batch, groups, narrow)), state


class _Planner(nn.Module):
    """Blocks of levels and scenes to the light path's reference levels, bias and slopes."""

    def __init__(
        self, bands: int, scenes: int, period: int, hop_s: float, width: int, whole_units: int
    ) -> None:
        super().__init__()
        self.bands, self.scenes, self.period = bands, scenes, period
        groups = bands // GROUP_BANDS
        self.levels = RunningLevels(bands, period * hop_s)
        self.embed = nn.Conv1d(
            2 * period + 1, width, 2 * GROUP_BANDS, GROUP_BANDS, GROUP_BANDS // 2
        )
        self.place = nn.Parameter(0.2 * torch.randn(groups, width))
        self.steer = nn.Linear(scenes, width, bias=False)
        whole = _WholeBlock(groups, width, whole_units)
        self.blocks = nn.ModuleList([_BandBlock(groups, width), whole, _BandBlock(groups, width)])
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, (1 + SLOPES) * GROUP_BANDS)
        self.scale = constant(
            [[2.0], *[[0.5]] * SLOPES]
        )  # So that all start about equally sensitive.
        nn.init.normal_(self.head.weight, std=0.02)

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        level_state, *block_states = state or [None] * (1 + len(self.blocks))
        batch, bands, views = int(x.shape[0]), self.bands, 2 * self.period
        blocks = x.mT.reshape(batch, -1, self.period, 2 * bands + self.scenes).transpose(0, 1)
        logs, scene = blocks.split([2 * bands, self.scenes], -1)
        earlier, long, short = logs.reshape(-1, batch, views, bands).split([views - 2, 1, 1], 2)
        (level, mean, present), level_state = self.levels(
            long.reshape(-1, batch, bands).permute(1, 2, 0), level_state
        )
        # Digital silence clears the memories, so that none can drift however long it lasts.
        level, mean, reset = (
            part.permute(2, 0, 1).unsqueeze(2) for part in (level, mean, 1 - present)
        )
        features = torch.cat([earlier, short, mean, level.repeat(1, 1, 1, bands)], 2) - long
        features = features.clamp(-LEVEL_RANGE, LEVEL_RANGE).reshape(-1, views + 1, bands) * 0.5
        h = self.embed(features).mT.contiguous().reshape(-1, batch, *sizes(self.place, 2))
        h = h + (self.place + self.steer(scene[:, :, -1:])).to(h.dtype)
        for index, block in enumerate(self.blocks):
            h, block_states[index] = block(h, reset, block_states[index])
        plan = (
            self.head(self.norm(h)).to(x.dtype).reshape(-1, batch, bands, 1 + SLOPES).mT
            * self.scale
        )
        plan = torch.cat([long, short, plan], 2).reshape(-1, batch, (3 + SLOPES) * bands)
        return plan.permute(1, 2, 0), (level_state, *block_states)


class NeuralSuppressor(nn.Module):
    """Removes noise and late reverberation, whatever the input's level."""

    def __init__(
        self,
        sample_rate: int,
        hop_samples: int,
        bins: int,
        scenes: Sequence[str],
        bands: int = 64,
        width: int = 64,
        whole_units: int = 128,
        period_hops: int = 4,
    ) -> None:
        super().__init__()
        self.bands = bands
        # The short window covers just the samples that this hop's gains will act on.
        self.short = Analysis(hann(2 * hop_samples), hop_samples)
        long_pool, spread = band_matrices(bins, bands, sample_rate)
        self.long_pool, self.spread = constant(long_pool), constant(spread)
        self.short_pool = constant(band_matrices(self.short.bins, bands, sample_rate)[0])
        hop_s = hop_samples / sample_rate
        planner = _Planner(bands, len(scenes), period_hops, hop_s, width, whole_units)
        self.planner = Every(planner, period_hops)
        nearby = 0.85 ** (torch.arange(bands) - torch.arange(bands)[:, None]).abs()
        self.mix = nn.Parameter((nearby / nearby.sum(0) / 2).repeat(2, 1))

    def forward(self, heard: Heard, state: State = None) -> tuple[Tensor, State]:
        short_state, planner_state = state or (None, None)
        short, short_state = self.short(heard.audio, short_state)
        pooled = (
            project(heard.power.mT, self.long_pool),
            project(mean_power(short).mT, self.short_pool),
        )
        logs = (torch.cat(pooled, -1) + POWER_FLOOR).log()
        plan, planner_state = self.planner(torch.cat([logs, heard.scene.mT], -1).mT, planner_state)
        bands = self.bands
        reference, bias, slopes = plan.mT.split([2 * bands, bands, SLOPES * bands], -1)
        change = (logs - reference).clamp(-LEVEL_RANGE, LEVEL_RANGE)
        long, short, mixed = (torch.cat([change, project(change, self.mix)], -1) * slopes).split(
            bands, -1
        )
        gain = torch.sigmoid(bias + long + short + mixed)
        return project(gain, self.spread).mT, (short_state, planner_state)

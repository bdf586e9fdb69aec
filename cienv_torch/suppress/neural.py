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
from ..errors import InputError
from .base import Heard
from .pitch import Harmonics

GROUP_BANDS = 4
HEADS = 4  # Shares of the channels, each of which mixes across the groups in its own way.
SLOPES = 3  # On a band's long-window level, its short-window level, and a mix over all bands.
LEVEL_RANGE = 12.0  # Differences of log power are limited to about 52 dB.


class _EachGroup(nn.Module):
    """A linear map of its own for each group of (frames, batch, groups, inputs), at first zero."""

    SCALE = 0.3  # These weights see one group's data only, so they should move more slowly.

    def __init__(self, groups: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(groups, inputs, outputs))

    def forward(self, x: Tensor) -> Tensor:
        groups, inputs, outputs = sizes(self.weight, 3)
        y = x.reshape(-1, groups, inputs).transpose(0, 1) @ (self.SCALE * self.weight)
        return y.transpose(0, 1).reshape(-1, int(x.shape[1]), groups, outputs)


class _BandBlock(nn.Module):
    """Mixes across the groups of bands, then remembers within each, with shared weights."""

    def __init__(self, groups: int, width: int) -> None:
        super().__init__()
        self.mix_norm, self.time_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.inward, self.outward = nn.Linear(width, width), nn.Linear(width, width)
        self.gate = nn.Linear(width, width)
        # The heads start out listening above, below, nearby or everywhere.
        up = torch.arange(groups) - torch.arange(groups)[:, None]
        reaches = [0.7 * 0.3 ** (up - 1).abs(), 0.7 * 0.3 ** (up + 1).abs(), 0.4 * 0.7 ** up.abs()]
        across = torch.stack([*reaches, torch.full((groups, groups), 0.2)])
        self.across = nn.Parameter(across + 0.02 * torch.randn_like(across))
        self.time = LSTM(width, width)

    def forward(self, x: Tensor, reset: Tensor, state: State) -> tuple[Tensor, State]:
        normal = self.mix_norm(x)
        heads = self.inward(normal).relu().split(int(x.shape[-1]) // HEADS, -1)
        others = torch.cat([self.across[None, None, n] @ head for n, head in enumerate(heads)], -1)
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
        self, harmonics: Harmonics, scenes: int, period: int, hop_s: float, width: int, units: int
    ) -> None:
        super().__init__()
        self.harmonics, self.scenes, self.period = harmonics, scenes, period
        self.bands, groups = harmonics.bands, harmonics.bands // GROUP_BANDS
        self.levels = RunningLevels(self.bands, period * hop_s)
        views = 2 * period + 1 + harmonics.CUES
        self.embed = nn.Conv1d(views, width, 2 * GROUP_BANDS, GROUP_BANDS, GROUP_BANDS // 2)
        self.place = nn.Parameter(0.2 * torch.randn(groups, width))
        self.own_embed = _EachGroup(groups, width, width)
        self.steer = nn.Linear(scenes, width, bias=False)
        whole = _WholeBlock(groups, width, units)
        self.blocks = nn.ModuleList([_BandBlock(groups, width), whole, _BandBlock(groups, width)])
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, (1 + SLOPES) * GROUP_BANDS)
        self.own_head = _EachGroup(groups, width, self.head.out_features)
        # So that the bias and the slopes start about equally sensitive.
        self.scale = constant([[2.0], *[[0.5]] * SLOPES])
        nn.init.normal_(self.head.weight, std=0.02)

    def forward(self, x: Tensor, state: State = None) -> tuple[Tensor, State]:
        level_state, *block_states = state or [None] * (1 + len(self.blocks))
        batch, bands, views = int(x.shape[0]), self.bands, 2 * self.period
        parts = [2 * bands, self.scenes, self.harmonics.bins]
        blocks = x.mT.reshape(batch, -1, self.period, sum(parts)).transpose(0, 1)
        logs, scene, fine = blocks.split(parts, -1)
        earlier, long, short = logs.reshape(-1, batch, views, bands).split([views - 2, 1, 1], 2)
        (level, mean, present), level_state = self.levels(
            long.reshape(-1, batch, bands).permute(1, 2, 0), level_state
        )
        # Digital silence clears the memories, so that none can drift however long it lasts.
        level, mean, reset = (
            part.permute(2, 0, 1).unsqueeze(2) for part in (level, mean, 1 - present)
        )
        features = torch.cat([earlier, short, mean, level.repeat(1, 1, 1, bands)], 2) - long
        cues = self.harmonics((fine[:, :, -1:] + POWER_FLOOR).log(), mean)
        features = torch.cat([features, *cues], 2).clamp(-LEVEL_RANGE, LEVEL_RANGE) * 0.5
        h = self.embed(features.reshape(-1, self.embed.in_channels, bands))
        h = h.mT.contiguous().reshape(-1, batch, *sizes(self.place, 2))
        h = h + (self.place + self.steer(scene[:, :, -1:])).to(h.dtype)
        h = h + self.own_embed(h.relu())
        for index, block in enumerate(self.blocks):
            h, block_states[index] = block(h, reset, block_states[index])
        h = self.norm(h)
        plan = (self.head(h) + self.own_head(h)).to(x.dtype)
        plan = plan.reshape(-1, batch, bands, 1 + SLOPES).mT * self.scale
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
        if bands % GROUP_BANDS or width % HEADS:
            raise InputError(f"bands must be a multiple of {GROUP_BANDS}, and width of {HEADS}")
        self.bands = bands
        # The short window covers just the samples that this hop's gains will act on.
        self.short = Analysis(hann(2 * hop_samples), hop_samples)
        long_pool, spread = band_matrices(bins, bands, sample_rate)
        self.long_pool, self.spread = constant(long_pool), constant(spread)
        self.short_pool = constant(band_matrices(self.short.bins, bands, sample_rate)[0])
        hop_s = hop_samples / sample_rate
        harmonics = Harmonics(bins, bands, sample_rate)
        self.fine_bins = harmonics.bins
        planner = _Planner(harmonics, len(scenes), period_hops, hop_s, width, whole_units)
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
        facts = torch.cat([logs, heard.scene.mT, heard.power.mT[..., : self.fine_bins]], -1)
        plan, planner_state = self.planner(facts.mT, planner_state)
        bands = self.bands
        reference, bias, slopes = plan.mT.split([2 * bands, bands, SLOPES * bands], -1)
        change = (logs - reference).clamp(-LEVEL_RANGE, LEVEL_RANGE)
        long, short, mixed = (torch.cat([change, project(change, self.mix)], -1) * slopes).split(
            bands, -1
        )
        gain = torch.sigmoid(bias + long + short + mixed)
        return project(gain, self.spread).mT, (short_state, planner_state)

"""The neural suppressor.

A recurrent network runs every few hops. It does not set the gains itself: it sets, for each band,
a line from the newest levels to the gain's logit. That light path runs every hop, so an onset
passes at once, without waiting for the network.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..dsp.bands import POWER_FLOOR, RunningLevels, band_matrices, limited, log_power
from ..dsp.blocks import (
    GROUP_BANDS,
    HEADS,
    BandBlock,
    EachGroup,
    WholeBlock,
    from_groups,
    to_groups,
)
from ..dsp.flow import Slow
from ..dsp.recurrent import Memory
from ..dsp.stage import State, constant, project
from ..dsp.stft import Analysis, RealDFT, hann
from ..errors import InputError
from .base import Heard
from .pitch import Harmonics, PitchCues

FEATURE_SCALE = 0.5  # Brings differences of log power to a spread near 1.


class _Facts(NamedTuple):
    """Each is (batch, hops, features)."""

    long: Tensor  # The bands' log power through the long window,
    short: Tensor  # and through the short one.
    fine: Tensor  # The power of the bins that show the pitch.
    scene: Tensor
    cues: Tensor | None


class _Plan(NamedTuple):
    """Each is (batch, frames, bands): the levels that the network saw, and its line from there."""

    long: Tensor
    short: Tensor
    bias: Tensor
    long_slope: Tensor
    short_slope: Tensor
    mix_slope: Tensor


class _PlannerState(NamedTuple):
    levels: State = None
    first: Memory | None = None
    whole: Memory | None = None
    second: Memory | None = None


class _Planner(Slow):
    def __init__(
        self,
        harmonics: Harmonics,
        scenes: int,
        period_hops: int,
        hop_s: float,
        width: int,
        units: int,
        spatial_cues: int,
        silent_start: bool,
    ) -> None:
        super().__init__(period_hops)
        self.silent_start = silent_start
        self.harmonics, self.bands = harmonics, harmonics.bands
        self.groups = groups = harmonics.bands // GROUP_BANDS
        self.levels = RunningLevels(period_hops * hop_s)
        views = 2 * period_hops + 1 + len(PitchCues._fields)
        self.embed = nn.Conv1d(views, width, 2 * GROUP_BANDS, GROUP_BANDS, GROUP_BANDS // 2)
        self.place = nn.Parameter(0.2 * torch.randn(groups, width))
        self.own_embed = EachGroup(groups, width, width)
        self.steer = nn.Linear(scenes, width, bias=False)
        if spatial_cues:
            self.cue = nn.Linear(spatial_cues, width, bias=False)
            nn.init.zeros_(self.cue.weight)
        self.first, self.second = BandBlock(groups, width), BandBlock(groups, width)
        self.whole = WholeBlock(groups, width, units)
        # So that the bias and the three slopes start about equally sensitive.
        self.scale = constant([2.0, 0.5, 0.5, 0.5] * GROUP_BANDS)
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, len(self.scale))
        self.own_head = EachGroup(groups, width, len(self.scale))
        nn.init.normal_(self.head.weight, std=0.02)

    def update(self, x: _Facts, state: _PlannerState | None) -> tuple[_Plan, _PlannerState]:
        state = state or _PlannerState()
        batch, bands = int(x.long.shape[0]), self.bands
        # The block's hops in order, each through the long and the short window.
        hops = torch.cat([x.long, x.short], -1).reshape(batch, -1, 2 * self.period_hops, bands)
        *earlier, long, short = hops.unbind(2)
        (level, mean, present), levels = self.levels(long, state.levels)
        pitch = self.harmonics(log_power(self.newest(x.fine)), mean)
        # Differences from the newest level, so that the input's own level does not matter.
        others = torch.stack([*earlier, short, mean, level.repeat(1, 1, bands)], 2)
        if self.silent_start:  # The hops before the first have levels of zero, which is full scale.
            others = torch.where(others == 0, math.log(POWER_FLOOR), others)
        views = torch.cat([others - long[:, :, None], torch.stack(pitch, 2)], 2)
        h = self.embed((limited(views) * FEATURE_SCALE).reshape(-1, self.embed.in_channels, bands))
        h = h.reshape(batch, -1, self.embed.out_channels, self.groups).permute(0, 3, 1, 2)
        context = self.place[:, None] + self.steer(self.newest(x.scene))[:, None]
        if x.cues is not None:
            context = context + self.cue(to_groups(self.newest(x.cues), self.groups))
        h = h.contiguous() + context.to(h.dtype)
        h = h + self.own_embed(h.relu())
        # Digital silence clears the memories, so that none can drift however long it lasts.
        reset = 1 - present[:, None]
        h, first = self.first(h, reset, state.first)
        h, _, whole = self.whole(h, reset, state.whole)
        h, second = self.second(h, reset, state.second)
        h = self.norm(h)
        lines = from_groups((self.head(h) + self.own_head(h)).to(long.dtype) * self.scale)
        bias, *slopes = lines.reshape(batch, -1, bands, 4).unbind(-1)
        return _Plan(long, short, bias, *slopes), _PlannerState(levels, first, whole, second)


class _State(NamedTuple):
    short: State = None
    planner: State = None


class NeuralSuppressor(nn.Module):
    """Removes noise and late reverberation, whatever the input's level.

    ``spatial_cues`` is how many values it takes from the spatial stage for each group of bands.
    With any, it has a second set of weights for that stage's output. So one microphone, which has
    no cues, does not suffer from training for several. Without ``silent_start``, as in
    checkpoints of format 1, its first seconds depend a little on the level.
    """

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
        spatial_cues: int = 0,
        silent_start: bool = True,
    ) -> None:
        super().__init__()
        if bands % GROUP_BANDS or width % HEADS:
            raise InputError(f"bands must be a multiple of {GROUP_BANDS}, and width of {HEADS}")
        # The short window covers just the samples that this hop's gains will act on.
        window = hann(2 * hop_samples)
        self.short = Analysis(window, hop_samples)
        self.windowed = RealDFT(torch.ones_like(window), float(window.norm()))
        long_pool, spread = band_matrices(bins, bands, sample_rate)
        self.long_pool, self.spread = constant(long_pool), constant(spread)
        self.short_pool = constant(band_matrices(self.short.bins, bands, sample_rate)[0])
        # Each band also hears its neighbours' changes, at first those within about six bands.
        nearby = 0.85 ** (torch.arange(bands) - torch.arange(bands)[:, None]).abs()

        def network(cues: int) -> tuple[_Planner, nn.Parameter]:
            harmonics, hop_s = Harmonics(bins, bands, sample_rate), hop_samples / sample_rate
            planner = _Planner(
                harmonics, len(scenes), period_hops, hop_s, width, whole_units, cues, silent_start
            )
            return planner, nn.Parameter((nearby / nearby.sum(0) / 2).repeat(2, 1))

        self.planner, self.mix = network(0)
        self.spatial_cues, self.fine_bins = spatial_cues, self.planner.harmonics.bins
        if spatial_cues:
            self.cued_planner, self.cued_mix = network(spatial_cues)

    def forward(self, heard: Heard, state: _State | None = None) -> tuple[Tensor, _State]:
        state = state or _State()
        if heard.segments is None:
            spectrum, short_state = self.short(heard.audio, state.short)
        else:
            spectrum, short_state = self.windowed(heard.segments), None
        long = log_power(project(heard.power, self.long_pool))
        short = log_power(project(spectrum.mean_power(), self.short_pool))
        cues = heard.cues if self.spatial_cues else None
        facts = _Facts(long, short, heard.power[..., : self.fine_bins], heard.scene, cues)
        planner, mix = (
            (self.planner, self.mix) if cues is None else (self.cued_planner, self.cued_mix)
        )
        plan, planner_state = planner(facts, state.planner)
        long, short = limited(long - plan.long), limited(short - plan.short)
        mixed = project(torch.cat([long, short], -1), mix)
        logit = (
            plan.bias + plan.long_slope * long + plan.short_slope * short + plan.mix_slope * mixed
        )
        return project(logit.sigmoid(), self.spread), _State(short_state, planner_state)

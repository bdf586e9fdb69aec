"""A learnt table of gains for each class of noise (Erkelens, Jensen and Heusdens, 2007)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..dsp.stage import State, project
from .base import Heard
from .logmmse import logmmse_gain, noise_snr

LOW_DB, HIGH_DB = -19, 40
CELLS = HIGH_DB - LOW_DB + 1


def cell_position(snr: Tensor) -> Tensor:
    """Where an SNR lies along a table's axis, from -1 at its first cell to 1 at its last."""
    span_db = HIGH_DB - LOW_DB
    return snr.log() * (20 / math.log(10) / span_db) - (HIGH_DB + LOW_DB) / span_db


def logmmse_table() -> Tensor:
    snr = 10 ** (torch.arange(LOW_DB, HIGH_DB + 1) / 10)
    return logmmse_gain(snr[:, None], snr[None, :])


class GainTables(nn.Module):
    """Tables over (a priori, a posteriori) SNR in steps of 1 dB, mixed by the scene's shares.

    They start as log-MMSE, and are stored as logits so that training keeps gains within 0 and 1.
    """

    def __init__(
        self,
        sample_rate: int,
        hop_samples: int,
        bins: int,
        scenes: Sequence[str],
        smoothing: float = 0.98,
    ) -> None:
        super().__init__()
        self.snr = noise_snr(sample_rate, hop_samples, bins, smoothing)
        self.logits = nn.Parameter(torch.empty(len(scenes), CELLS, CELLS))
        self.set_gains(logmmse_table())

    def set_gains(self, gains: Tensor) -> None:
        self.logits.data.copy_(gains.logit(1e-3))

    def forward(self, heard: Heard, state: State = None) -> tuple[Tensor, State]:
        (prior, posterior), state = self.snr(heard.power, state)
        batch, bins = int(prior.shape[0]), int(prior.shape[1])
        tables = project(heard.scene.mT, self.logits.flatten(1)).reshape(-1, 1, CELLS, CELLS)
        snrs = torch.stack([posterior.mT, prior.mT], -2).reshape(-1, 1, 2, bins)
        logits = nn.functional.grid_sample(
            tables, cell_position(snrs).mT, padding_mode="border", align_corners=True
        )
        return logits.reshape(batch, -1, bins).sigmoid().mT, state

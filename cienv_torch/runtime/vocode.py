"""Vocoding an electrodogram block by block, each ear with its own map."""

import functools

import numpy as np
import torch

from ..chain import Chain, Controls
from ..dsp.stage import State
from ..implant.vocoder import Vocoder
from ..io.electrodogram import Settings

_BLOCK_FRAMES = 256  # Keeps the per-sample envelopes in the processor's cache.
_vocoder = functools.lru_cache(8)(Vocoder)


def settings_of(chain: Chain, name: str, controls: Controls, channels: int) -> Settings:
    """What a file must say about the electrodogram that this chain makes."""
    strategies = (chain.ears.strategies * channels)[:2] if channels > 1 else chain.ears.strategies
    override = int(controls.scene_override)
    return Settings(
        model=name,
        sample_rate=chain.sample_rate,
        rate_hz=strategies[0].rate_hz,
        electrodes=chain.ears.electrodes,
        maps=[strategy.map for strategy in strategies],
        edges_hz=[strategy.edges_hz for strategy in strategies],
        input_gain_db=float(controls.input_gain_db),
        strength=float(controls.strength),
        scene=chain.scenes[override] if override >= 0 else None,
    )


class Voices:
    """Call it with consecutive (ears, channels, frames) blocks, and get (ears, samples)."""

    def __init__(self, settings: Settings, carrier: str = "sine") -> None:
        self.rows = [settings.rows(ear) for ear in range(len(settings.maps))]
        self.vocoders = [
            _vocoder(map, settings.sample_rate, carrier, tuple(edges_hz), settings.rate_hz)
            for map, edges_hz in zip(settings.maps, settings.edges_hz, strict=True)
        ]
        self.states: list[State] = [None] * len(self.vocoders)

    def __call__(self, magnitude: np.ndarray) -> np.ndarray:
        ears = []
        for ear, vocoder in enumerate(self.vocoders):
            parts = []
            for block in torch.from_numpy(magnitude[ear, self.rows[ear]]).split(_BLOCK_FRAMES, -1):
                audio, self.states[ear] = vocoder(block[None, None], self.states[ear])
                parts.append(audio[0, 0])
            ears.append(torch.cat(parts))
        return torch.stack(ears).numpy()

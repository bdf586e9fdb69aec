"""Scores of an electrodogram against the clean one. Magnitudes are (..., channels, frames)."""

import numpy as np

MAX_DB = 40.0


def ratio_db(signal: float, error: float) -> float:
    """At most `MAX_DB`."""
    return (
        MAX_DB if error <= signal * 10 ** (-MAX_DB / 10) else float(10 * np.log10(signal / error))
    )


def stim_snr(output: np.ndarray, clean: np.ndarray) -> float:
    return ratio_db(np.square(clean).sum(dtype=float), np.square(output - clean).sum(dtype=float))


def stim_corr(output: np.ndarray, clean: np.ndarray) -> float:
    """Correlation over time, averaged over the channels where ``clean`` varies."""
    x, c = (m - m.mean(-1, keepdims=True, dtype=float) for m in (output, clean))
    spread = np.sqrt((x * x).sum(-1) * (c * c).sum(-1))
    correlation = np.divide((x * c).sum(-1), spread, np.zeros_like(spread), where=spread > 0)
    return float(correlation[np.ptp(clean, axis=-1) > 0].mean())


def added_pulses(output: np.ndarray, clean: np.ndarray) -> float:
    """Pulses where the clean electrodogram has none, as a share of its pulses."""
    return float(((output > 0) & (clean == 0)).sum() / (clean > 0).sum())


def lost_pulses(output: np.ndarray, clean: np.ndarray) -> float:
    """The share of the clean pulses that are missing."""
    return float(((output == 0) & (clean > 0)).sum() / (clean > 0).sum())

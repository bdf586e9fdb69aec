"""Scores of one channel of audio at 16 kHz against the clean one."""

import warnings
from itertools import pairwise

import numpy as np
import pesq as pesq_library
import pystoi
from pystoi.stoi import FS as STOI_RATE_HZ
from pystoi.utils import resample_oct
from scipy import fft

from .stimulation import ratio_db

RATE_HZ = 16000
PESQ_PIECE_S = 15  # Too short for the 50 utterances at which the PESQ library crashes.
MAX_DELAY_S = 1.0


class Unscorable(Exception):
    """A score is undefined for these signals. The message is the reason."""


def active_seconds(clean: np.ndarray, loudest: float | None = None) -> float:
    """The time within 40 dB of the loudest 20 ms, or of a given mean square."""
    frame = RATE_HZ // 50
    energy = np.square(clean[: len(clean) // frame * frame]).reshape(-1, frame).mean(1)
    return float((energy > 1e-4 * (loudest or energy.max(initial=0))).sum() / 50)


def pesq(output: np.ndarray, clean: np.ndarray) -> float:
    """Wide band. Long signals are cut into equal pieces, and those with speech are averaged."""
    cuts = np.linspace(0, len(clean), -(-len(clean) // (PESQ_PIECE_S * RATE_HZ)) + 1).astype(int)
    scores, loud = [], 10 * float(np.square(clean).mean())
    for start, stop in pairwise(cuts):
        if len(cuts) == 2 or active_seconds(clean[start:stop], loud) >= 0.5:
            try:
                with np.errstate(all="ignore"):
                    scores.append(pesq_library.pesq(RATE_HZ, clean[start:stop], output[start:stop]))
            except pesq_library.PesqError:
                continue
            except ValueError:
                raise Unscorable("the output is silent where there is speech") from None
    if not scores:
        raise Unscorable("it finds too little speech")
    return float(np.mean(scores))


def for_stoi(audio: np.ndarray, sample_rate: int = RATE_HZ) -> np.ndarray:
    """The resampling that STOI starts with, done once for all its uses."""
    return resample_oct(audio, STOI_RATE_HZ, sample_rate)


def stoi(output: np.ndarray, clean: np.ndarray, extended: bool = False) -> float:
    """Of signals from `for_stoi`."""
    outside = np.random.get_state()
    np.random.seed(0)  # The library dithers, which shows where the output is digital silence.
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Not enough STFT frames")
            return float(pystoi.stoi(clean, output, STOI_RATE_HZ, extended))
    except RuntimeWarning:
        raise Unscorable("it finds too little speech") from None
    finally:
        np.random.set_state(outside)


def si_sdr(output: np.ndarray, clean: np.ndarray) -> float:
    """Scale-invariant signal-to-distortion ratio, in dB."""
    x, c = output.astype(float), clean.astype(float)
    target = c * (x @ c) / (c @ c)
    if not target.any():
        raise Unscorable("the output holds nothing of the reference")
    return ratio_db(target @ target, np.square(x - target).sum())


def delay_samples(output: np.ndarray, clean: np.ndarray) -> int:
    """How late ``output`` is, by whitened cross-correlation. Without a clear peak, 0."""
    reach = min(int(MAX_DELAY_S * RATE_HZ), len(clean) // 2)
    size = fft.next_fast_len(max(len(output), len(clean)) + reach, real=True)
    cross = fft.rfft(output, size) * fft.rfft(clean, size).conj()
    magnitude = np.abs(cross)
    # Bands that are empty in either signal would only add noise if they were whitened too.
    match = np.abs(fft.irfft(cross / (magnitude + 1e-3 * magnitude.mean() + 1e-30), size))
    match = np.roll(match, reach)[: 2 * reach + 1]
    return int(match.argmax()) - reach if match.max() > 15 * match.mean() else 0


def shifted(audio: np.ndarray, delay: int, samples: int) -> np.ndarray:
    """(channels, ``samples``) with the delay taken out."""
    audio = np.pad(audio, [(0, 0), (max(0, -delay), 0)])[:, max(0, delay) :][:, :samples]
    return np.pad(audio, [(0, 0), (0, samples - audio.shape[1])])

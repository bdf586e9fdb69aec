"""Generated sounds: noises, warning sounds, music and a crude voice. Levels are arbitrary."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import fft

_TABLE = 2048


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _wander(rng: Generator, samples: int, points: int) -> np.ndarray:
    """A random curve of unit spread."""
    return np.interp(
        np.linspace(0, points, samples), np.arange(points + 1), rng.normal(size=points + 1)
    )


def _tone(rng: Generator, pitch_hz: np.ndarray, rate: int, slope: float) -> np.ndarray:
    """A tone along a pitch curve, with random harmonics that fall as 1 / n ** slope."""
    count = int(np.clip(0.49 * rate / pitch_hz.max(), 1, 60))
    harmonics = np.exp(rng.normal(0, 0.7, count) + 2j * np.pi * rng.random(count))
    table = np.fft.irfft(np.r_[0, harmonics / np.arange(1, count + 1) ** slope], _TABLE)
    position = np.cumsum(pitch_hz) * (_TABLE / rate)
    return (table / table.std())[position.astype(np.int64) % _TABLE]


def _gate(rng: Generator, time_s: np.ndarray, period_s: float, duty: float) -> np.ndarray:
    """On and off, with edges of a few milliseconds."""
    place_s = (time_s + rng.uniform(0, period_s)) % period_s
    return (np.minimum(place_s, duty * period_s - place_s) / rng.uniform(0.002, 0.02)).clip(0, 1)


def shaped_noise(rng: Generator, samples: int, amplitudes: np.ndarray) -> np.ndarray:
    """Steady noise with a spectrum given at even steps from 0 Hz to the Nyquist frequency."""
    spectrum = fft.rfft(rng.standard_normal(samples, np.float32))
    shape = np.interp(
        np.linspace(0, 1, len(spectrum)), np.linspace(0, 1, len(amplitudes)), amplitudes
    )
    return fft.irfft(spectrum * shape.astype(np.float32), samples)


def coloured_noise(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """From white to brown, steady or swelling, sometimes over a motor's hum."""
    noise = shaped_noise(rng, samples, np.arange(2.0, 514) ** -rng.uniform(0, 1.2))
    noise = noise / noise.std()
    if rng.random() < 0.5:
        noise = noise * np.exp(
            rng.uniform(0, 0.8) * _wander(rng, samples, int(rng.integers(2, 40)))
        )
    if rng.random() < 0.3:
        pitch_hz = _log_uniform(rng, 25, 130) * np.exp(0.03 * _wander(rng, samples, 3))
        noise = noise + rng.uniform(0.2, 1.5) * _tone(rng, pitch_hz, rate, rng.uniform(0.7, 2))
    return noise


def clatter(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """Keys, steps and knocks: short bursts of a few kinds at random times."""
    out, length = np.zeros(samples + rate // 4), rate // 4
    kinds = [
        shaped_noise(
            rng, length, np.exp(rng.normal(0, 1, 40) - rng.uniform(0, 0.1) * np.arange(40))
        )
        * np.exp(-np.arange(length) / (rate * _log_uniform(rng, 0.002, 0.04)))
        for _ in range(4)
    ]
    for start in rng.integers(samples, size=1 + int(_log_uniform(rng, 1.5, 18) * samples / rate)):
        kind = kinds[rng.integers(4)]
        out[start : start + length] += kind / kind.std() * np.exp(rng.normal(0, 0.7))
    return out[:samples] + out.std() * _log_uniform(rng, 0.01, 0.3) * coloured_noise(
        rng, samples, rate
    )


def _beeper(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    pitch_hz = np.full(len(time_s), _log_uniform(rng, 450, 0.46 * rate))
    period_s = _log_uniform(rng, 0.06, 1.5)
    if rng.random() < 0.3:
        pitch_hz *= 1 + rng.uniform(-0.3, 0.05) * (time_s * _log_uniform(rng, 1, 20) % 1 > 0.5)
    tone = _tone(rng, pitch_hz, rate, rng.uniform(0.5, 5))
    if rng.random() < 0.3:
        tone = tone * _gate(rng, time_s, period_s * rng.integers(3, 8), rng.uniform(0.5, 0.8))
    return (
        tone if rng.random() < 0.1 else tone * _gate(rng, time_s, period_s, rng.uniform(0.35, 0.85))
    )


def _siren(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    turn = (time_s * _log_uniform(rng, 0.15, 9) + rng.random()) % 1
    shapes = [turn, 1 - turn, np.abs(2 * turn - 1), np.sin(np.pi * turn) ** 2, turn > 0.5]
    pitch_hz = _log_uniform(rng, 380, 1800) * (1 + rng.uniform(0.2, 1.5) * shapes[rng.integers(5)])
    return _tone(rng, pitch_hz, rate, rng.uniform(0.5, 5))


def _horn(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    jitter = _log_uniform(rng, 0.001, 0.012) * _wander(
        rng, len(time_s), int(_log_uniform(rng, 5, 200))
    )
    pitch_hz = _log_uniform(rng, 200, 700) * np.exp(jitter)
    ratios = [1.0, *rng.uniform(1.03, 1.6, rng.integers(0, 3))]
    slope = rng.uniform(-0.3, 1.5)
    chord = np.sum([_tone(rng, pitch_hz * ratio, rate, slope) for ratio in ratios], 0)
    rasp = 1 + rng.uniform(0, 0.4) * _wander(rng, len(time_s), 1 + len(time_s) // 100)
    return chord * rasp * _gate(rng, time_s, _log_uniform(rng, 0.3, 4), rng.uniform(0.4, 0.95))


def _bell(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    period_s, ring_s = _log_uniform(rng, 0.04, 2.5), _log_uniform(rng, 0.2, 2)
    since_s = ((time_s + rng.uniform(0, period_s)) % period_s).astype(np.float32)
    partials_hz = _log_uniform(rng, 250, 5000) * np.cumprod(
        [1, *rng.uniform(1.1, 2, rng.integers(1, 7))]
    )
    out = np.zeros(len(time_s))
    for hz in partials_hz[partials_hz < 0.48 * rate]:
        wave = np.sin((2 * np.pi * hz * time_s).astype(np.float32))
        out += np.exp(rng.normal(0, 0.7) - since_s * np.float32(rng.uniform(1, 3) / ring_s)) * wave
    return out


# Horns come twice: they are the easiest to take for an engine.
_WARNINGS: list[Callable[[Generator, np.ndarray, int], np.ndarray]] = [
    _beeper,
    _siren,
    _horn,
    _horn,
    _bell,
]


def warning_sound(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """A beeper, siren, horn or bell."""
    return _WARNINGS[rng.integers(len(_WARNINGS))](rng, np.arange(samples) / rate, rate)


def music(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """A few voices in one key, plucked or sustained, often with drums."""
    time_s, out = np.arange(samples) / rate, np.zeros(samples)
    beat_s, root_hz = rng.uniform(0.25, 0.7), _log_uniform(rng, 50, 110)
    for _ in range(rng.integers(2, 6)):
        note_s = beat_s * rng.choice([0.5, 1, 1, 2, 4, 8])
        note, since_s = (time_s / note_s).astype(int), time_s % note_s
        steps = rng.choice([0, 2, 4, 5, 7, 9, 11, 12], note[-1] + 1) + 12 * rng.integers(0, 4)
        vibrato = 1 + rng.choice([0, 0, 0.005]) * np.sin((35 * time_s).astype(np.float32))
        tone = _tone(rng, (root_hz * 2 ** (steps / 12))[note] * vibrato, rate, rng.uniform(0.7, 3))
        edges = (np.minimum(since_s, note_s - since_s) / _log_uniform(rng, 0.003, 0.1)).clip(0, 1)
        out += np.exp(rng.normal(0, 0.5) - since_s / _log_uniform(rng, 0.1, 10)) * edges * tone
    for _ in range(rng.integers(0, 4)):
        drum = shaped_noise(rng, samples, np.arange(1.0, 200) ** rng.uniform(-2.5, 1))
        since_s = (time_s + beat_s * rng.integers(2)) % (beat_s * rng.choice([0.5, 1, 2]))
        out += rng.uniform(0.3, 2) * drum / drum.std() * np.exp(-since_s / rng.uniform(0.01, 0.1))
    return out


def voice(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """A buzz in syllables. It stands in for speech where a run must need no data."""
    pitch_hz = _log_uniform(rng, 90, 240) * np.exp(0.1 * _wander(rng, samples, 8))
    syllables = _wander(rng, samples, max(2, 7 * samples // rate)).clip(0)
    return _tone(rng, pitch_hz, rate, 1.2) * (syllables + 1e-3)

"""Generated warning sounds. They vary widely, so that a network learns no list of them."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from .maskers import unit
from .waves import gate, harmonic_tone, log_uniform, shaped_noise, wander

# The partials of a string, a free bar, a tuned bar and a church bell, as multiples of the lowest.
_PARTIALS = ([1, 2, 3, 4, 5], [1, 2.76, 5.4, 8.93], [1, 4, 10], [1, 2, 2.4, 3, 4, 5.3, 8])


def _beeper(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    # Low tones come more often, since they hide among the harmonics of voices.
    highest_hz = 800 if rng.random() < 0.35 else 0.46 * rate
    pitch_hz = np.full(len(time_s), log_uniform(rng, 300, highest_hz))
    period_s = log_uniform(rng, 0.06, 2.5)
    if rng.random() < 0.3:
        pitch_hz *= 1 + rng.uniform(-0.3, 0.05) * (time_s * log_uniform(rng, 1, 20) % 1 > 0.5)
    tone = harmonic_tone(rng, pitch_hz, rate, rng.uniform(0.5, 5))
    if rng.random() < 0.2:  # Two pitches that beat, as in a telephone.
        tone = tone + harmonic_tone(rng, pitch_hz * rng.uniform(0.75, 0.97), rate, 4)
    if rng.random() < 0.3:
        tone = tone * gate(rng, time_s, period_s * rng.integers(3, 8), rng.uniform(0.5, 0.8))
    return (
        tone if rng.random() < 0.2 else tone * gate(rng, time_s, period_s, rng.uniform(0.35, 0.85))
    )


def _siren(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    turn = (time_s * log_uniform(rng, 0.2, 12) + rng.random()) % 1
    shapes = [turn, 1 - turn, np.abs(2 * turn - 1), np.sin(np.pi * turn) ** 2, turn > 0.5]
    pitch_hz = log_uniform(rng, 380, 3000) * (
        1 + log_uniform(rng, 0.08, 1.5) * shapes[rng.integers(5)]
    )
    return harmonic_tone(rng, pitch_hz, rate, rng.uniform(0.5, 5))


def _horn(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    jitter = log_uniform(rng, 0.001, 0.012) * wander(
        rng, len(time_s), int(log_uniform(rng, 5, 200))
    )
    pitch_hz = log_uniform(rng, 200, 700) * np.exp(jitter)
    ratios = [1.0, *rng.uniform(1.03, 1.6, rng.integers(0, 3))]
    slope = rng.uniform(-0.3, 1.5)
    chord = np.sum([harmonic_tone(rng, pitch_hz * ratio, rate, slope) for ratio in ratios], 0)
    rasp = 1 + rng.uniform(0, 0.4) * wander(rng, len(time_s), 1 + len(time_s) // 100)
    return chord * rasp * gate(rng, time_s, log_uniform(rng, 0.3, 4), rng.uniform(0.4, 0.95))


def _bell(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    period_s, ring_s = log_uniform(rng, 0.04, 2.5), log_uniform(rng, 0.2, 2)
    since_s = ((time_s + rng.uniform(0, period_s)) % period_s).astype(np.float32)
    partials_hz = log_uniform(rng, 250, 5000) * np.cumprod(
        [1, *rng.uniform(1.1, 2, rng.integers(1, 7))]
    )
    out = np.zeros(len(time_s))
    for hz in partials_hz[partials_hz < 0.48 * rate]:
        wave = np.sin((2 * np.pi * hz * time_s).astype(np.float32))
        out += np.exp(rng.normal(0, 0.7) - since_s * np.float32(rng.uniform(1, 3) / ring_s)) * wave
    return out


def _chime(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    """Struck notes or chords that ring on into each other, as a tune or at random."""
    ratios = np.array(_PARTIALS[rng.integers(len(_PARTIALS))])
    weights = np.exp(rng.normal(0, 0.8, len(ratios))) / ratios ** rng.uniform(0, 2)
    lowest_hz, ring_s = log_uniform(rng, 170, 2500), log_uniform(rng, 0.08, 2)
    since_s = time_s[: int(4 * ring_s * rate)].astype(np.float32)
    notes = []
    for pitch_hz in lowest_hz * 2 ** (rng.integers(0, 15, rng.integers(2, 6)) / 12):
        heard = ratios * pitch_hz < 0.48 * rate
        radians = ratios[heard, None].astype(np.float32) * since_s
        waves = np.sin(float(2 * np.pi * pitch_hz) * radians) * np.exp(-radians / ring_s)
        notes.append(weights[heard] @ waves * np.linspace(1, 0, len(since_s)) ** 0.3)
    out, beat, unevenness = np.zeros(len(time_s)), log_uniform(rng, 0.08, 0.9) * rate, rng.random()
    start, together = 0, rng.choice([1, 1, 2, 3])
    while start < len(out):
        note = np.sum([notes[n] for n in rng.integers(len(notes), size=together)], 0)
        note = note[: len(out) - start]
        out[start : start + len(note)] += note * np.exp(rng.normal(0, 0.4))
        start += 1 + int(beat * np.exp(unevenness * rng.normal(0, 0.7)))
    return out


def _blips(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    """Runs of short notes that glide, as in a phone's alerts. None is steady for a moment."""
    note_s, pitch_hz = log_uniform(rng, 0.025, 0.25), log_uniform(rng, 350, 2500)
    octaves, slope = rng.uniform(-1, 1.3), rng.uniform(1.5, 6)
    out, start, spread = np.zeros(len(time_s)), 0, rng.uniform(0, 0.25)
    while start < len(out):
        along = np.linspace(0, 1, int(note_s * rate * np.exp(rng.normal(0, spread))))
        glide_hz = pitch_hz * 2 ** (rng.normal(0, spread) + octaves * along)
        envelope = (30 * along).clip(0, 1) * (1 - along) ** rng.uniform(0.3, 2)
        note = (harmonic_tone(rng, glide_hz, rate, slope) * envelope)[: len(out) - start]
        out[start : start + len(note)] = note * np.exp(rng.normal(0, 2 * spread))
        start += int(len(along) * rng.uniform(1, 2) + rate * rng.random() * (rng.random() < 0.15))
    return out


def _buzzer(rng: Generator, time_s: np.ndarray, rate: int) -> np.ndarray:
    """As low as a voice, but dead steady in pitch."""
    pitch_hz = np.full(len(time_s), log_uniform(rng, 90, 450))
    buzz = harmonic_tone(rng, pitch_hz, rate, rng.uniform(-0.3, 2))
    return buzz * gate(rng, time_s, log_uniform(rng, 0.15, 2), rng.uniform(0.3, 0.8))


def _mechanism(rng: Generator, sound: np.ndarray, rate: int) -> np.ndarray:
    """What a sounder adds in step with its sound: a rattle, a hum or a thump."""
    envelope = uniform_filter1d(np.abs(sound), rate // 200)
    match rng.integers(3):
        case 0:
            colour = np.exp(rng.normal(0, 1, 60)) * np.arange(1, 61) ** rng.uniform(-2.5, 0.5)
            return envelope * shaped_noise(rng, len(sound), colour)
        case 1:
            pitch_hz = np.full(len(sound), log_uniform(rng, 50, 600))
            return envelope * harmonic_tone(rng, pitch_hz, rate, rng.uniform(1, 4))
    return envelope - uniform_filter1d(envelope, int(rate / log_uniform(rng, 8, 150)))


# Echoing sirens, horns and chimes are the easiest to take for birds, engines and clatter.
_SHARES = {
    _beeper: 0.2, _siren: 0.2, _horn: 0.12, _bell: 0.06, _chime: 0.2, _blips: 0.18, _buzzer: 0.04,
}  # fmt: skip


def warning_sound(rng: Generator, samples: int, rate: int) -> np.ndarray:
    """A beeper, siren, horn, bell, chime, run of blips or buzzer, at an rms of 1."""
    make = list(_SHARES)[rng.choice(len(_SHARES), p=list(_SHARES.values()))]
    sound = unit(make(rng, np.arange(samples) / rate, rate))
    if rng.random() < 0.35:
        sound = unit(sound + log_uniform(rng, 0.2, 1.4) * unit(_mechanism(rng, sound, rate)))
    return sound

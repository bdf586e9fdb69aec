"""Writes random ringtones on sampled instruments, for `cienv train data.tunes=FOLDER`.

    python examples/make_tunes.py FOLDER SOUNDFONT...

It needs the program fluidsynth, the package mido, and one or more General MIDI sound fonts.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mido
import numpy as np
import soundfile

RATE_HZ = 16000
TUNE_S, GAP_S = 5, 1
TICKS_PER_S = 960  # MIDI's default tempo, at mido's default resolution.
# Programs of General MIDI. Choirs and sound effects are left out: they are voices and noise.
INSTRUMENTS = [n for n in [*range(119), 124] if n not in (52, 53, 54, 85, 91)]
STRUCK = [*range(15), 24, 45, 46, 98, 108, 112, 114]  # Keys, bells and mallets: most ringtones.
HELD = [*range(16, 20), 35, 38, 39, 42, 43, 48, 50, 80, 81, 87, 88, 89, 95]  # Organs, basses, pads.
BASS_CHANNEL, DRUM_CHANNEL = 8, 9
SCALES = ([0, 2, 4, 5, 7, 9, 11], [0, 2, 3, 5, 7, 8, 10], [0, 2, 4, 7, 9], [0, 4, 7])
Event = tuple[float, mido.Message]


def part(
    rng: np.random.Generator, channel: int, program: int, keys: np.ndarray, beat_s: float
) -> list[Event]:
    """One instrument repeats a short phrase of notes, chords and rests."""
    events = [
        (0.0, mido.Message("program_change", channel=channel, program=program)),
        (0.0, mido.Message("control_change", channel=channel, control=91, value=rng.integers(128))),
    ]
    phrase = [
        (rng.choice(keys, rng.choice([1, 1, 1, 2, 3])), beat_s * rng.choice([1, 1, 1, 2, 4]))
        for _ in range(rng.integers(1, 12))
    ]
    legato, rest_s = rng.uniform(0.4, 2), rng.choice([0, 0, 0.3, 1])
    time_s = 0.0
    while time_s < TUNE_S:
        for notes, length_s in phrase:
            end_s = min(time_s + legato * length_s, TUNE_S)
            for note in notes if time_s < TUNE_S else ():
                on = mido.Message(
                    "note_on", channel=channel, note=note, velocity=rng.integers(70, 120)
                )
                events += [(time_s, on), (end_s, on.copy(velocity=0))]
            time_s += length_s
        time_s += rest_s
    silence = mido.Message("control_change", channel=channel, control=120)
    return [*events, (TUNE_S + 0.01, silence)]


def instrument(rng: np.random.Generator) -> int:
    return rng.choice(STRUCK if rng.random() < 0.5 else INSTRUMENTS)


def tune(rng: np.random.Generator) -> list[Event]:
    scale = np.add.outer([0, 12], SCALES[rng.integers(len(SCALES))]).ravel() + rng.integers(45, 80)
    beat_s = np.exp(rng.uniform(np.log(0.06), np.log(0.6)))
    events = part(rng, 0, instrument(rng), scale, beat_s)
    for channel in range(1, rng.choice([1, 1, 2, 3])):
        keys = scale - 12 * rng.integers(2)
        events += part(rng, channel, instrument(rng), keys, beat_s * rng.choice([1, 2, 4]))
    if rng.random() < 0.25:  # A held bass, which alone would be taken for hum.
        keys = np.array([scale[0] % 12 + 28])
        events += part(rng, BASS_CHANNEL, rng.choice(HELD), keys, rng.uniform(1, TUNE_S))
    if rng.random() < 0.15:
        events += part(rng, DRUM_CHANNEL, 0, np.arange(35, 71), 2 * beat_s)
    return events


def played(rng: np.random.Generator, font: Path, count: int) -> Iterator[np.ndarray]:
    """All in one piece, since a font takes long to load."""
    period_s, track, tick = TUNE_S + GAP_S, mido.MidiTrack(), 0
    for number in range(count):
        for time_s, message in sorted(tune(rng), key=lambda event: event[0]):
            before, tick = tick, round((number * period_s + time_s) * TICKS_PER_S)
            track.append(message.copy(time=tick - before))
    with tempfile.TemporaryDirectory() as folder:
        score, sound = Path(folder, "tunes.mid"), Path(folder, "tunes.wav")
        mido.MidiFile(tracks=[track]).save(score)
        flags = ["-niq", "-O", "float", "-r", str(RATE_HZ), "-F", sound]
        subprocess.run(["fluidsynth", *flags, font, score], check=True)
        audio = soundfile.read(sound, dtype="float32")[0][:, 0]
    for number in range(count):
        clip = audio[number * period_s * RATE_HZ :][: TUNE_S * RATE_HZ]
        if (peak := np.abs(clip).max()) > 1e-3:  # An instrument may lack these notes.
            yield 0.7 * clip / peak


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("fonts", type=Path, nargs="+", metavar="SOUNDFONT")
parser.add_argument("--count", type=int, default=500, help="for each font")
options = parser.parse_args()
for seed, font in enumerate(options.fonts):
    for number, clip in enumerate(played(np.random.default_rng(seed), font, options.count)):
        path = options.folder / ("train" if number % 20 else "valid") / f"{font.stem}{number}.ogg"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, clip, RATE_HZ)

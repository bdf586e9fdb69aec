"""Noisy recordings with their clean partners, matched by name."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ..errors import InputError
from ..io.audio import find_audio
from .corpus import SPLITS, Pool, assign_splits, decoded, in_split, load_corpus, log, looped
from .mix import SPEECH_RMS
from .source import Draw, Source


def by_name(folder: Path) -> dict[str, list[Path]]:
    """Audio files by their path under ``folder``, without suffix or a final ``.enhanced``."""
    found = defaultdict(list)
    for path in find_audio(folder):
        name = path.relative_to(folder).with_suffix("").as_posix()
        if not name.endswith(".vocoded"):
            found[name.removesuffix(".enhanced")].append(path)
    if not found:
        raise InputError(f"{folder}: no audio files in this folder")
    return dict(found)


class Pairs(Source):
    """Files without exactly one partner are named, and left out."""

    def __init__(self, sample_rate: int, noisy: Path, clean: Path, seconds: float = 4.0) -> None:
        super().__init__(sample_rate, seconds)
        noisy_files, clean_files = by_name(Path(noisy)), by_name(Path(clean))
        self.partners: dict[Path, Path] = {}
        for name in sorted({*noisy_files, *clean_files}):
            pair = noisy_files.get(name, []), clean_files.get(name, [])
            if len(pair[0]) == len(pair[1]) == 1:
                self.partners[pair[0][0]] = pair[1][0]
            else:
                log.warning(
                    "left out, without one partner: %s", ", ".join(map(str, pair[0] + pair[1]))
                )
        lengths_s = {r.path: r.seconds for r in load_corpus(clean, "speech")}
        recordings = [r for r in load_corpus(noisy, "speech") if r.path in self.partners]
        for r in recordings:
            if abs(r.seconds - lengths_s[self.partners[r.path]]) > 0.25:
                raise InputError(f"{r.path} and {self.partners[r.path]} differ in length")
        # Nothing here uses a test split, so its pairs help to train.
        recordings = assign_splits(recordings, str(noisy), with_test=False)
        self.pools = {split: Pool(in_split(recordings, split)) for split in SPLITS}
        if not (self.pools["train"] and self.pools["valid"]):
            raise InputError(f"{noisy} and {clean}: at least two files must match by name")

    def draw(self, rng: Generator, split: str) -> Draw:
        path = self.pools[split].draw(rng).path
        noisy, clean = (decoded(each, self.sample_rate) for each in (path, self.partners[path]))
        length = min(len(noisy), len(clean))
        start = int(rng.integers(max(1, length - self.samples + 1)))
        gain = SPEECH_RMS / max(clean.std(), 0.1 * noisy.std(), 1e-9)
        pair = {"noisy": noisy, "clean": clean}
        return {
            key: np.float32(gain) * looped(x[:length], start, self.samples)[None]
            for key, x in pair.items()
        }

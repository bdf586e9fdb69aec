"""The one door for audio: decoding, checks, channel choice and resampling."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from ..chain import MAX_SAMPLE
from ..errors import InputError
from .files import atomic

SNDFILE_SUFFIXES = {
    *(f".{name.lower()}" for name in soundfile.available_formats()),
    *(".aif", ".aifc", ".bwf", ".oga", ".opus", ".snd", ".sph", ".wave"),
} - {".raw", ".mat4", ".mat5"}
PHONE_SUFFIXES = {".m4a", ".aac", ".mp4", ".mov", ".3gp", ".3ga", ".amr", ".awb", ".webm", ".wma"}
MIN_RATE_HZ, MAX_RATE_HZ = 8000, 192000
MAX_CHANNELS = 64

BLOCK_S = 4


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in SNDFILE_SUFFIXES | PHONE_SUFFIXES


def find_audio(folder: Path) -> list[Path]:
    """The audio files in and under a folder, in order. Hidden ones are passed over."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found, visited = [], set()

    def unreadable(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    # Corpora are often put together from links, and a link may lead in a circle.
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(is_audio, found))


def check_rate(sample_rate: float) -> int:
    if not MIN_RATE_HZ <= sample_rate <= MAX_RATE_HZ or sample_rate != int(sample_rate):
        raise InputError(
            f"the sample rate is {sample_rate} Hz; it must be a whole number from "
            f"{MIN_RATE_HZ} to {MAX_RATE_HZ}"
        )
    return int(sample_rate)


def check_range(peak: float) -> None:
    if peak > MAX_SAMPLE:
        raise InputError(
            f"samples reach {peak:g}; floats must lie within ±1, or at most ±{MAX_SAMPLE:g} "
            "(divide 16-bit values by 32768)"
        )


def check_samples(audio: np.ndarray, sample_rate: int, start_sample: int = 0) -> None:
    """Refuses (channels, samples) that are not finite or far beyond full scale."""
    peak = float(np.abs(audio).max(initial=0))
    if not np.isfinite(peak):
        first = start_sample + int(np.isfinite(audio).all(0).argmin())
        raise InputError(f"a sample at {first / sample_rate:.3f} s is NaN or infinite")
    check_range(peak)


@contextmanager
def _sound_file(path: Path, mode: str, *form: Any) -> Iterator[soundfile.SoundFile]:
    """By descriptor, since the library cannot open a name that is not valid Unicode."""
    with (
        path.open(f"{mode}b") as raw,
        soundfile.SoundFile(os.dup(raw.fileno()), mode, *form) as file,
    ):
        yield file


class AudioFile:
    """A recording that is read in blocks. ``channels`` picks some, counted from 1."""

    def __init__(self, path: Path, channels: Sequence[int] | None = None) -> None:
        self.path = path
        self._phone = path.suffix.lower() in PHONE_SUFFIXES
        with self._naming_faults():
            if not path.is_file():
                raise InputError("no such file")
            rate, count, self.stated_s = self._header()
            self.sample_rate = check_rate(rate)
            if count > MAX_CHANNELS:
                raise InputError(f"it has {count} channels; the limit is {MAX_CHANNELS}")
            if channels and max(channels) > count:
                raise InputError(f"it has no channel {max(channels)}, only {count}")
        self._rows = [number - 1 for number in channels] if channels else list(range(count))
        self.channels = len(self._rows)

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        except (soundfile.SoundFileError, OSError) as error:
            cause = getattr(error, "error_string", None) or getattr(error, "strerror", error)
            raise InputError(f"{self.path}: cannot be read as audio ({cause})") from None

    @contextmanager
    def _container(self) -> Iterator[Any]:
        import av

        try:
            # A file object and no protocols: a playlist posing as audio must not reach out.
            with (
                self.path.open("rb") as file,
                av.open(file, options={"protocol_whitelist": "none"}) as container,
            ):
                if not container.streams.audio:
                    raise InputError("it has no sound track")
                yield container
        except av.FFmpegError as error:
            raise InputError(f"cannot be read as audio ({error.strerror})") from None

    def _header(self) -> tuple[int, int, float]:
        if not self._phone:
            with _sound_file(self.path, "r") as file:
                return file.samplerate, file.channels, file.frames / file.samplerate
        with self._container() as container:
            # The header of HE-AAC may state half the rate that the frames have.
            frame = next(container.decode(audio=0), None)
            if frame is None:
                raise InputError("it holds no samples")
            seconds = (container.duration or 0) / 1e6
            return frame.sample_rate, frame.layout.nb_channels, seconds

    def _decode(self) -> Iterator[np.ndarray]:
        size = BLOCK_S * self.sample_rate
        if not self._phone:
            with _sound_file(self.path, "r") as file:
                while len(block := file.read(size, "float32", always_2d=True)):
                    yield block.T
            return
        import av

        to_float = av.AudioResampler("fltp", rate=self.sample_rate, frame_size=size)
        with self._container() as container:
            for frame in container.decode(audio=0):
                yield from (block.to_ndarray() for block in to_float.resample(frame))
            yield from (block.to_ndarray() for block in to_float.resample(None))

    def blocks(self) -> Iterator[np.ndarray]:
        """Checked float32 blocks of (channels, samples)."""
        position = 0
        with self._naming_faults():
            for block in self._decode():
                block = block[self._rows]
                check_samples(block, self.sample_rate, position)
                position += block.shape[1]
                yield block
            if position == 0:
                raise InputError("it holds no samples, or its header gives a wrong size")


def resample(audio: np.ndarray, from_hz: float, to_hz: float) -> np.ndarray:
    """Along the last of one or two axes."""
    return audio if from_hz == to_hz else soxr.resample(audio.T, from_hz, to_hz).T


def read_audio(path: Path, sample_rate: int, channels: Sequence[int] | None = None) -> np.ndarray:
    """A whole file as (channels, samples) at ``sample_rate``."""
    file = AudioFile(path, channels)
    return resample(np.concatenate(list(file.blocks()), 1), file.sample_rate, sample_rate)


@contextmanager
def audio_writer(
    path: Path, sample_rate: int, channels: int, samples: int = 0
) -> Iterator[Callable[[np.ndarray], None]]:
    """Takes (channels, samples) blocks. It is a float WAV, so that nothing is ever clipped."""
    kind = "WAV" if 4 * samples * channels < 2**32 - 2**20 else "RF64"
    try:
        with (
            atomic(path) as part,
            _sound_file(part, "w", sample_rate, channels, "FLOAT", None, kind) as file,
        ):
            yield lambda block: file.write(block.T)
    except soundfile.SoundFileError:
        raise OSError(f"{path}: cannot be written; the disk may be full or read-only") from None


def write_audio(path: Path, audio: np.ndarray, sample_rate: int) -> None:
    with audio_writer(path, sample_rate, len(audio), audio.shape[1]) as write:
        write(audio)

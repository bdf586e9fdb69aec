"""Electrodograms, and reading them from ``.npz``, MATLAB ``.mat`` and a CSV table of pulses."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydantic
import torch

from ..errors import InputError
from ..implant.ace import band_edges_hz
from ..implant.map import Map
from ..implant.pulses import Pulses, pulse_sequence
from .files import check_file

FORMAT_VERSION = 1
MAX_BYTES = 8 * 2**30
ARRAYS = {"magnitude": np.float32, "current_level": np.uint8, "selected": np.bool_}


class Settings(pydantic.BaseModel):
    """How an electrodogram was made. ``maps`` and ``edges_hz`` have one entry an ear."""

    format_version: int = FORMAT_VERSION
    model: str
    sample_rate: int = pydantic.Field(ge=8000, le=192000)
    rate_hz: float = pydantic.Field(ge=1, le=16000)
    electrodes: list[int]
    maps: list[Map] = pydantic.Field(min_length=1, max_length=2)
    edges_hz: list[list[float]]
    input_gain_db: float = 0.0
    strength: float = 1.0
    scene: str | None = None

    def rows(self, ear: int) -> list[int]:
        """The rows that hold an ear's bands."""
        return [self.electrodes.index(electrode) for electrode in self.maps[ear].electrodes]


@dataclass(frozen=True)
class Electrodogram:
    """Each array is (ears, channels, frames), lowest band first."""

    magnitude: np.ndarray
    current_level: np.ndarray
    selected: np.ndarray
    settings: Settings

    def pulses(self, ear: int = 0, first_frame: int = 0) -> Pulses:
        rows = self.settings.rows(ear)
        parts = [torch.from_numpy(getattr(self, name)[ear, rows]) for name in ARRAYS]
        return pulse_sequence(parts, self.settings.maps[ear], self.settings.rate_hz, first_frame)


def _settings(text: str) -> Settings:
    fields = json.loads(text)
    if fields["format_version"] > FORMAT_VERSION:
        raise InputError(f"has format {fields['format_version']}; upgrade cienv_torch")
    return Settings(**fields)


def _read_npz(path: Path) -> Electrodogram:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise InputError(f"unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
    with np.load(path) as file:
        settings = _settings(str(file["settings"]))
        return Electrodogram(file["magnitude"], file["current_level"], file["selected"], settings)


def _read_mat(path: Path) -> Electrodogram:
    from scipy.io import loadmat

    content = loadmat(path)
    magnitude = np.atleast_3d(content["lgf"]).T.astype(np.float32)
    if "settings" in content:
        levels, selected = (
            np.atleast_3d(content[name]).T for name in ("current_level", "selected")
        )
        return Electrodogram(
            magnitude, levels, selected > 0, _settings(str(content["settings"][0]))
        )
    # DeepACE's files hold only the magnitudes, at the default map's rate.
    map, magnitude = Map(), magnitude.clip(0)
    settings = Settings(
        model="", sample_rate=16000, rate_hz=map.rate, electrodes=list(map.electrodes),
        maps=[map], edges_hz=[band_edges_hz(map.bands, 16000)],
    )  # fmt: skip
    (t,), (c,) = map.t_levels, map.c_levels
    levels = (t + (c - t) * magnitude + 0.5).astype(np.uint8) * (magnitude > 0)
    return Electrodogram(magnitude, levels, magnitude > 0, settings)


def _read_pulses(path: Path) -> Electrodogram:
    with path.open(encoding="utf-8-sig") as file:
        settings = _settings(file.readline(2**16).removeprefix("#"))
        table = np.loadtxt(file, delimiter=",", skiprows=1, ndmin=2)
    ear, frame, electrode = table[:, 1:4].T.astype(int)
    if frame.max() >= len(frame):
        raise InputError("it lacks the pulses of some frames")
    row = np.argsort(settings.electrodes)[np.searchsorted(sorted(settings.electrodes), electrode)]
    shape = len(settings.maps), len(settings.electrodes), frame.max() + 1
    magnitude, level, selected = (np.zeros(shape, dtype) for dtype in ARRAYS.values())
    at = ear, row, frame
    magnitude[at], level[at], selected[at] = table[:, 5], table[:, 4], True
    return Electrodogram(magnitude, level, selected, settings)


def read_electrodogram(path: str | Path) -> Electrodogram:
    """Any of the three formats."""
    path = Path(path)
    check_file(path, MAX_BYTES)
    reader = {".npz": _read_npz, ".mat": _read_mat, ".csv": _read_pulses}.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: expected an electrodogram as .npz, .mat or .csv")
    try:
        result = reader(path)
        magnitude, settings = result.magnitude, result.settings
        expected = len(settings.maps), len(settings.electrodes)
        if magnitude.ndim != 3 or magnitude.shape[:2] != expected or not magnitude.size:
            raise InputError(
                f"expected {expected[0]} ear(s) with {expected[1]} channels and some frames"
            )
        if not (magnitude.min() >= 0 and magnitude.max() <= 1):
            raise InputError("its magnitudes are not all from 0 to 1")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise InputError(
            f"{path}: not an electrodogram, or damaged ({type(error).__name__})"
        ) from None
    return result

"""Head-related impulse responses in the horizontal plane, from CIPIC ``.mat`` and SOFA files."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..io.audio import resample

_CIPIC_RATE_HZ = 44100
_CIPIC_RIGHT_DEG = np.array([-80, -65, -55, *range(-45, 50, 5), 55, 65, 80])
_CIPIC_FRONT, _CIPIC_BACK = 8, 40
_Measured = tuple[np.ndarray, np.ndarray, float]


@dataclass(frozen=True)
class Head:
    azimuths_deg: np.ndarray  # 0 is ahead, and positive is to the left.
    responses: np.ndarray  # (directions, left and right, taps)

    def towards(self, azimuth_deg: np.ndarray | float) -> np.ndarray:
        """The responses of the nearest measured directions."""
        apart = (self.azimuths_deg - np.asarray(azimuth_deg)[..., None] + 180) % 360 - 180
        return self.responses[np.abs(apart).argmin(-1)]


def _cipic(path: Path) -> _Measured:
    from scipy.io import loadmat

    content = loadmat(path)
    if "left" in content:  # The KEMAR circle: clockwise, in even steps.
        responses = np.stack([content["left"].T, content["right"].T], 1)
        return -np.linspace(0, 360, len(responses), endpoint=False), responses, _CIPIC_RATE_HZ
    both = np.stack([content["hrir_l"], content["hrir_r"]], 2)
    azimuths = np.r_[-_CIPIC_RIGHT_DEG, 180 + _CIPIC_RIGHT_DEG]
    return azimuths, np.r_[both[:, _CIPIC_FRONT], both[:, _CIPIC_BACK]], _CIPIC_RATE_HZ


def _sofa(path: Path) -> _Measured:
    import h5py

    with h5py.File(path) as file:
        position, responses = file["SourcePosition"][:], file["Data.IR"][:]
        azimuths, elevations = position[:, 0], position[:, 1]
        if "cartesian" in str(file["SourcePosition"].attrs.get("Type", "")):
            x, y, z = position.T
            azimuths, elevations = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        level = np.abs(elevations) <= np.abs(elevations).min() + 1
        return azimuths[level], responses[level, :2], float(file["Data.SamplingRate"][0])


@functools.lru_cache(maxsize=64)
def load_head(path: Path, sample_rate: int) -> Head:
    try:
        azimuths, responses, rate_hz = (_sofa if path.suffix.lower() == ".sofa" else _cipic)(path)
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise InputError(f"{path}: not a CIPIC or SOFA head ({error})") from None
    flat = resample(
        responses.reshape(-1, responses.shape[-1]).astype(np.float32), rate_hz, sample_rate
    )
    responses = flat.reshape(len(azimuths), 2, -1)
    # Some files count azimuth the other way round; the nearer ear is always the louder one.
    left, right = np.square(responses).sum(-1).T
    if np.sin(np.radians(azimuths)) @ (left - right) < 0:
        azimuths = -azimuths
    return Head(azimuths, responses / np.sqrt((left + right).mean() / 2))

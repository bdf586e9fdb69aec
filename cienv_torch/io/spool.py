"""Writing electrodograms of any length."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import InputError
from .electrodogram import ARRAYS, Electrodogram, Settings
from .files import atomic

PULSE_COLUMNS = "time_s,ear,frame,electrode,current_level,magnitude"
_BLOCK_FRAMES = 4096


class Spool:
    """Collects an electrodogram on disk, frame by frame, so that its length costs no memory."""

    def __init__(self, files: Sequence[IO[bytes]], settings: Settings) -> None:
        self.files, self.settings, self.frames = dict(zip(ARRAYS, files, strict=True)), settings, 0
        self.frame_shape = len(settings.maps), len(settings.electrodes)

    def add(self, result: Any) -> None:
        for name, file in self.files.items():
            file.write(getattr(result, name).tobytes("F"))
        self.frames += result.magnitude.shape[-1]

    def read(self, start: int, frames: int) -> Electrodogram:
        arrays, size = [], self.frame_shape[0] * self.frame_shape[1]
        for name, file in self.files.items():
            frame_bytes = size * np.dtype(ARRAYS[name]).itemsize
            file.seek(start * frame_bytes)
            flat: np.ndarray = np.frombuffer(file.read(frames * frame_bytes), ARRAYS[name])
            arrays.append(flat.reshape((*self.frame_shape, -1), order="F"))
        return Electrodogram(arrays[0], arrays[1], arrays[2], self.settings)

    def write_npz(self, path: Path) -> None:
        settings = self.settings
        small = {
            key: getattr(settings, key)
            for key in ("electrodes", "rate_hz", "input_gain_db", "format_version")
        }
        with atomic(path) as part, zipfile.ZipFile(part, "w") as archive:
            for name, file in self.files.items():
                # Column-major order puts time outermost, which is how the frames were collected.
                header = {"descr": np.dtype(ARRAYS[name]).str, "fortran_order": True}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    shape = (*self.frame_shape, self.frames)
                    np.lib.format.write_array_header_1_0(member, header | {"shape": shape})
                    file.seek(0)
                    shutil.copyfileobj(file, member, 2**20)
            for name, value in (small | {"settings": settings.model_dump_json()}).items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.lib.format.write_array(member, np.asarray(value))

    def write_mat(self, path: Path) -> None:
        from scipy.io import savemat

        whole = self.read(0, self.frames)
        if whole.magnitude.nbytes >= 2**31:
            raise InputError(f"{path}: too long for a MATLAB file, which holds 2 GB an array")
        # Frames by channels, and a third axis only for two ears.
        ears = slice(None) if len(whole.magnitude) > 1 else 0
        content: dict[str, Any] = {
            "lgf" if name == "magnitude" else name: getattr(whole, name)[ears].T for name in ARRAYS
        }
        for ear, suffix in zip(range(len(whole.magnitude)), ("", "_right"), strict=False):
            pulses = whole.pulses(ear)
            content[f"pulse_electrode{suffix}"] = pulses.electrode.byte().numpy()
            content[f"pulse_level{suffix}"] = pulses.current_level.numpy()
            content[f"pulse_period_us{suffix}"] = self.settings.maps[ear].pulse_period_us(
                self.settings.rate_hz
            )
        content |= {
            key: getattr(self.settings, key) for key in ("electrodes", "rate_hz", "format_version")
        }
        with atomic(path) as part, part.open("wb") as file:
            savemat(file, content | {"settings": self.settings.model_dump_json()}, oned_as="column")

    def write_pulses(self, path: Path) -> None:
        with atomic(path) as part, part.open("w", encoding="utf-8") as file:
            # The model's name is the user's text, and must not start a cell in a spreadsheet.
            name = re.sub(r"[,;]", " ", self.settings.model)
            described = self.settings.model_copy(update={"model": name}).model_dump_json()
            file.write(f"# {described}\n{PULSE_COLUMNS}\n")
            for start in range(0, self.frames, _BLOCK_FRAMES):
                block = self.read(start, _BLOCK_FRAMES)
                for ear in range(len(block.magnitude)):
                    time_s, *rest = block.pulses(ear, first_frame=start)
                    row = f"%.7f,{ear},%d,%d,%d,%.9g\n"
                    columns = (column.tolist() for column in (time_s, *rest))
                    file.writelines(row % values for values in zip(*columns, strict=True))


@contextmanager
def spool(folder: Path, settings: Settings) -> Iterator[Spool]:
    with ExitStack() as stack:
        yield Spool(
            [stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in ARRAYS], settings
        )

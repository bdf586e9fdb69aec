"""Many recordings: finding them, naming their results, and keeping the cores busy."""

import contextlib
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from ..errors import InputError, UsageError
from ..io.audio import AudioFile, find_audio
from .files import FileJob
from .outputs import SUFFIXES


def _in_folder(folder: Path, out: Path) -> list[Path]:
    """A folder's recordings, less this command's own results."""
    inside = out.resolve() != folder.resolve() and out.resolve().is_relative_to(folder.resolve())
    earlier = out.resolve() if inside else None
    found = [
        path
        for path in find_audio(folder)
        if not (earlier and path.resolve().is_relative_to(earlier))
        and not (out.resolve() == folder.resolve() and path.name.endswith(tuple(SUFFIXES.values())))
    ]
    if not found:
        raise UsageError(f"{folder}: no audio files in this folder")
    return found


def plan(inputs: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each recording and the stem of its results. No result overwrites another, or an input."""
    places: dict[Path, tuple[Path, Path]] = {}
    for given in inputs:
        for path in _in_folder(given, out) if given.is_dir() else [given]:
            relative = path.relative_to(given) if given.is_dir() else Path(path.name)
            places.setdefault(path.absolute(), (path, relative))
    # Names are compared without case, as on macOS and Windows.
    stems = Counter(str(place.with_suffix("")).lower() for _, place in places.values())
    sources, taken = {path.resolve() for path in places}, dict[str, Path]()
    planned = {}
    for path, place in places.values():
        stem = out / (
            place if stems[str(place.with_suffix("")).lower()] > 1 else place.with_suffix("")
        )
        if (other := taken.setdefault(str(stem).lower(), path)) != path:
            raise UsageError(
                f"{other} and {path} would share their results; give the folder that holds both"
            )
        for suffix in SUFFIXES.values():
            if (result := stem.with_name(stem.name + suffix)).resolve() in sources:
                raise UsageError(
                    f"{result} is an input and would be overwritten; choose another -o"
                )
        planned[path] = stem
    return planned


def run_batch(job: FileJob, planned: dict[Path, Path], workers: int) -> list[Path]:
    """Reports each file that fails in one line, goes on, and returns them."""
    for path in planned:
        with contextlib.suppress(InputError):
            job.total_s += AudioFile(path).stated_s
    layout = "{l_bar}{bar}| {n:.0f}/{total:.0f} s of audio [{elapsed}<{remaining}]"
    bar = tqdm(total=job.total_s or 1, bar_format=layout, delay=1, leave=False, disable=None)
    job.progress = lambda seconds: bar.update(min(seconds, bar.total - bar.n))

    def attempt(path: Path) -> bool:
        try:
            job.run(path, planned[path])
        except (InputError, OSError) as error:
            named = "" if isinstance(error, InputError) else f"{path}: "
            bar.write(f"cienv: {named}{error}", sys.stderr)
            return False
        return True

    with bar, ThreadPoolExecutor(workers) as pool:
        try:
            return [
                path for path, ok in zip(planned, pool.map(attempt, planned), strict=True) if not ok
            ]
        finally:
            job.stop.set()
            pool.shutdown(cancel_futures=True)

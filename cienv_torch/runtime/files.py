"""One recording to its result files, a block at a time."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..chain import Chain
from ..errors import InputError
from ..io.audio import AudioFile, audio_writer
from ..io.spool import spool
from ..io.tables import write_table
from .outputs import DEFAULT_OUTPUTS, SUFFIXES
from .processor import Processor, presentation_gain_db
from .recording import measure, run_recording
from .result import Result
from .vocode import Voices, settings_of


class Stretches:
    """Runs of hops with the same most likely scene."""

    def __init__(self) -> None:
        self.runs: list[list[float]] = []  # Scene, hops, summed probability.

    def add(self, result: Result) -> None:
        leaders = result.scene.argmax(0)
        starts = np.flatnonzero(np.diff(leaders, prepend=-1))
        lengths = np.diff(starts, append=len(leaders))
        for start, hops in zip(starts, lengths, strict=True):
            if not self.runs or self.runs[-1][0] != leaders[start]:
                self.runs.append([leaders[start], 0, 0.0])
            self.runs[-1][1] += hops
            self.runs[-1][2] += float(result.scene[leaders[start], start : start + hops].sum())

    def write(self, path: Path, chain: Chain, seconds: float) -> None:
        ends_s = np.cumsum([run[1] for run in self.runs]) * chain.hop_samples / chain.sample_rate
        ends_s[-1] = seconds
        rows = (
            {
                "start_s": start_s,
                "end_s": end_s,
                "scene": chain.scenes[int(scene)],
                "confidence": round(total / hops, 3),
            }
            for start_s, end_s, (scene, hops, total) in zip(
                [0.0, *ends_s], ends_s, self.runs, strict=False
            )
        )
        write_table(path, rows, ["start_s", "end_s", "scene", "confidence"])


@dataclass
class FileJob:
    """How to process files. Threads may share one; ``stop`` makes them give up cleanly."""

    processor: Processor
    outputs: Sequence[str] = DEFAULT_OUTPUTS
    strength: float = 1.0
    scene: str | None = None
    level_db_spl: float | None = None
    input_gain_db: float | None = None
    channels: Sequence[int] | None = None
    carrier: str = "sine"
    remark: str = ""
    total_s: float = 0.0  # Of all the files, which decides whether the graph pays.
    progress: Callable[[float], object] = lambda seconds: None
    stop: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        gain_db = presentation_gain_db(1.0, self.level_db_spl, self.input_gain_db)
        self.processor.controls(self.strength, gain_db, self.scene)
        self._bypass = self.processor.bypass()

    def _blocks(self, file: AudioFile) -> Iterator[np.ndarray]:
        for block in file.blocks():
            if self.stop.is_set():
                raise KeyboardInterrupt
            yield block

    def run(self, source: Path, stem: Path) -> None:
        """Writes ``stem`` plus each output's suffix."""
        file = AudioFile(source, self.channels)
        if file.channels > 2:
            raise InputError(
                f"{source}: has {file.channels} channels; choose one or two, as in --channels 1,2"
            )
        processor, chain, rate = self.processor, self.processor.chain, file.sample_rate
        # A first pass finds the level, and any bad sample before something is written.
        samples, rms = measure(self._blocks(file))
        seconds = samples / rate
        gain_db = presentation_gain_db(rms, self.level_db_spl, self.input_gain_db)
        controls = processor.controls(self.strength, gain_db, self.scene)
        settings = settings_of(chain, processor.name, controls, file.channels)
        paths = {name: stem.with_name(stem.name + SUFFIXES[name]) for name in self.outputs}
        stem.parent.mkdir(parents=True, exist_ok=True)

        def feed(through: Processor, sinks: list[Callable[[Result], object]]) -> None:
            stream = through.open(controls, max(seconds, self.total_s))
            for result in run_recording(stream, self._blocks(file), rate, file.channels):
                for sink in sinks:
                    sink(result)

        with ExitStack() as stack:
            stretches = Stretches()
            sinks = [stretches.add, lambda result: self.progress(result.enhanced.shape[1] / rate)]
            if "enhanced" in paths:
                write = stack.enter_context(
                    audio_writer(paths["enhanced"], rate, file.channels, samples)
                )
                sinks.append(lambda result: write(result.enhanced))
            if "vocoded" in paths:
                voices, length = Voices(settings, self.carrier), round(seconds * chain.sample_rate)
                speak = stack.enter_context(
                    audio_writer(paths["vocoded"], chain.sample_rate, len(settings.maps), length)
                )
                sinks.append(lambda result: speak(voices(result.magnitude)))
            if paths.keys() & {"electrodogram", "mat", "pulses"}:
                frames = stack.enter_context(spool(stem.parent, settings))
                sinks.append(frames.add)
            if "report" in paths:
                from .report import Side, write_report

                hop_s = chain.hop_samples / chain.sample_rate
                before, after = (Side(seconds, rate, settings, hop_s) for _ in range(2))
                sinks.append(after.add)
                feed(self._bypass, [before.add])
            feed(processor, sinks)
            if "electrodogram" in paths:
                frames.write_npz(paths["electrodogram"])
            if "mat" in paths:
                frames.write_mat(paths["mat"])
            if "pulses" in paths:
                frames.write_pulses(paths["pulses"])
            if "scenes" in paths:
                stretches.write(paths["scenes"], chain, seconds)
            if "report" in paths:
                write_report(
                    paths["report"],
                    source.name,
                    self.remark,
                    before,
                    after,
                    settings,
                    chain.scenes,
                    seconds,
                    rate,
                )

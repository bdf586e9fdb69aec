"""A chain made convenient: whole recordings, streams, and batches with gradients."""

import functools
import math
import threading
from pathlib import Path
from typing import Any, Literal

from torch import Tensor, nn

from ..chain import Chain, Controls, Output
from ..dsp.stage import State
from ..errors import InputError, UsageError
from ..implant.level import MAX_GAIN_DB, SPEECH_DB_SPL, STREAM_GAIN_DB, gain_to_level_db
from ..io.audio import BLOCK_S, check_rate, check_samples
from ..io.maps import MapChoice, load_maps
from ..models.checkpoint import load_chain, save_chain
from ..models.registry import Spec, build_chain
from .arrays import as_channels
from .engine import EagerEngine, Engine, GraphEngine
from .graph_cache import built_in, identity
from .recording import measure, run_recording
from .result import Result, join
from .stream import Stream

EngineChoice = Literal["auto", "eager", "graph"]
GRAPH_PAYS_S = 60.0  # From about this much audio on, building the graph saves time.
_building = threading.Lock()  # Torch traces one graph at a time.


class _Graphs(dict[int, tuple[Any, Engine]]):
    """Built graphs by channel count. Copies and pickles of a processor start without any."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Graphs, ()


class Processor(nn.Module):
    """``engine`` chooses how `process` and `stream` run; all give the same, up to rounding."""

    def __init__(
        self, spec: Spec, chain: Chain, name: str = "", engine: EngineChoice = "auto"
    ) -> None:
        super().__init__()
        if engine not in ("auto", "eager", "graph"):
            raise UsageError(f"engine must be auto, eager or graph, not {engine!r}")
        self.spec, self.chain, self.name, self.engine = spec, chain, name, engine
        self.sample_rate, self.hop_samples = chain.sample_rate, chain.hop_samples
        self.latency_samples, self.scenes = chain.latency_samples, chain.scenes
        self.graph_from_s = GRAPH_PAYS_S
        self._graphs = _Graphs()

    def bypass(self) -> "Processor":
        """The same strategy and maps, with no classifier and no suppressor."""
        spec = self.spec | {"classifier": None, "suppressor": None, "scenes": ["unknown"]}
        chain = build_chain(spec, [strategy.map for strategy in self.chain.ears.strategies])
        return Processor(spec, chain, "none", self.engine)

    def save(self, path: str | Path) -> None:
        """A checkpoint with the present weights. Maps are not part of it."""
        save_chain(Path(path), self.chain, self.spec)

    def controls(
        self, strength: float = 1.0, input_gain_db: float = STREAM_GAIN_DB, scene: str | None = None
    ) -> Controls:
        """Checked settings."""
        if not 0 <= strength <= 1:
            raise UsageError(f"strength must be from 0 to 1, not {strength}")
        if not abs(input_gain_db) <= MAX_GAIN_DB:
            raise UsageError(
                f"the input gain must be within ±{MAX_GAIN_DB:g} dB, not {input_gain_db}"
            )
        if scene is not None and scene not in self.scenes:
            raise UsageError(
                f"no scene {scene!r} in this model; choose from {', '.join(self.scenes)}"
            )
        number = -1 if scene is None else self.scenes.index(scene)
        return Controls(float(strength), float(input_gain_db), float(number))

    def forward(
        self,
        batch: Tensor,
        state: State = None,
        *,
        strength: float = 1.0,
        input_gain_db: float = STREAM_GAIN_DB,
        scene: str | None = None,
    ) -> tuple[Output, State]:
        """One step with gradients on (batch, channels, whole hops). Delays are left in."""
        shape, hop = tuple(batch.shape), self.hop_samples
        if len(shape) != 3 or shape[1] not in (1, 2) or shape[2] % hop or not math.prod(shape):
            raise InputError(
                f"the batch has shape {shape}; expected (batch, 1 or 2 channels, samples) with "
                f"samples a multiple of {hop}"
            )
        if not batch.is_floating_point():
            raise InputError(f"the batch is {batch.dtype}; expected floats within ±1")
        batch = batch.to(self.chain.scene_numbers.dtype)
        return self.chain(batch, state, self.controls(strength, input_gain_db, scene))

    def _graph(self, channels: int) -> Engine:
        built = hash(identity(self.chain))
        with _building:
            if channels not in self._graphs or self._graphs[channels][0] != built:
                self._graphs[channels] = built, GraphEngine(self.chain, channels)
        return self._graphs[channels][1]

    def open(self, controls: Controls, seconds: float = math.inf) -> Stream:
        """A stream for a job of about ``seconds``."""
        on_cpu = self.chain.scene_numbers.device.type == "cpu"
        suits = seconds >= self.graph_from_s and on_cpu and built_in(self.chain)
        if self.engine == "graph" or (self.engine == "auto" and suits):
            return Stream(self.chain, functools.cache(self._graph), controls)
        return Stream(self.chain, lambda _: EagerEngine(self.chain), controls)

    def stream(
        self,
        sample_rate: int | None = None,
        *,
        channels: int = 1,
        strength: float = 1.0,
        input_gain_db: float = STREAM_GAIN_DB,
        scene: str | None = None,
    ) -> Stream:
        """A stream at a fixed gain. It is made ready for ``channels``, so no push has to wait."""
        if sample_rate not in (None, self.sample_rate):
            raise InputError(
                f"a stream runs at {self.sample_rate} Hz, not {sample_rate} Hz; resample the "
                "chunks first, or use process()"
            )
        stream = self.open(self.controls(strength, input_gain_db, scene))
        stream.engine_for(channels)
        return stream

    def process(
        self,
        audio: Any,
        sample_rate: int,
        *,
        strength: float = 1.0,
        scene: str | None = None,
        level_db_spl: float | None = None,
        input_gain_db: float | None = None,
    ) -> Result:
        """A whole recording, (samples,) or (channels, samples), at 65 dB SPL unless told."""
        samples, sample_rate = as_channels(audio), check_rate(sample_rate)
        if not samples.size:
            raise InputError("the audio holds no samples")
        check_samples(samples, sample_rate)
        size = BLOCK_S * sample_rate
        blocks = [samples[:, start : start + size] for start in range(0, samples.shape[1], size)]
        gain_db = presentation_gain_db(measure(blocks)[1], level_db_spl, input_gain_db)
        stream = self.open(self.controls(strength, gain_db, scene), samples.shape[1] / sample_rate)
        return join(list(run_recording(stream, blocks, sample_rate, len(samples)))).shaped_like(
            audio
        )


def presentation_gain_db(
    rms: float, level_db_spl: float | None, input_gain_db: float | None
) -> float:
    if input_gain_db is not None:
        if level_db_spl is not None:
            raise UsageError("give a level or an input gain, not both")
        return input_gain_db
    level_db_spl = SPEECH_DB_SPL if level_db_spl is None else level_db_spl
    if not 0 <= level_db_spl <= 140:
        raise UsageError(f"the level must be from 0 to 140 dB SPL, not {level_db_spl}")
    return gain_to_level_db(rms, level_db_spl)


def load(
    model: str | Path = "default", map: MapChoice = None, engine: EngineChoice = "auto"
) -> Processor:
    """A shipped model or a checkpoint, with a preset, a map file, a `Map`, or one an ear."""
    chain, spec = load_chain(model, load_maps(map))
    return Processor(spec, chain, Path(model).name, engine).eval()

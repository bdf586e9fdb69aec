"""Chunks of any size in; results out that are in step with the input and equal to a file's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..chain import Chain, Controls
from ..dsp.stage import State
from ..errors import InputError
from ..io.audio import check_range
from .arrays import as_channels
from .engine import Arrays, Engine
from .result import Result


class Queue:
    """Arrays in and out along the last axis. The first ``skip`` steps are dropped."""

    def __init__(self, empty: np.ndarray, skip: int = 0) -> None:
        self.waiting, self.skip, self.released = empty, skip, 0

    def add(self, *parts: np.ndarray) -> None:
        joined = np.concatenate(
            [self.waiting, *parts], -1, dtype=self.waiting.dtype, casting="unsafe"
        )
        self.waiting, self.skip = joined[..., self.skip :], max(0, self.skip - joined.shape[-1])

    def release(self, total: int) -> np.ndarray:
        """What there is, up to ``total`` steps since the start."""
        count = total - self.released
        out, self.waiting = self.waiting[..., :count], self.waiting[..., count:]
        self.released += out.shape[-1]
        return out


class Stream:
    """Each `push` returns what its chunk completed, and `flush` the rest.

    A sample comes back at most ``latency_samples`` after it went in. Samples that are not finite
    count as silence. ``controls`` may be replaced between pushes.
    """

    def __init__(
        self, chain: Chain, engine_for: Callable[[int], Engine], controls: Controls
    ) -> None:
        self.chain, self.engine_for, self.controls = chain, engine_for, controls
        self.sample_rate, self.latency_samples = chain.sample_rate, chain.latency_samples
        self._like: Any = np.zeros(0)
        self._begin(1)

    def _begin(self, channels: int) -> None:
        chain = self.chain
        self._state: State = None
        self._channels, self._samples = channels, 0
        self._input = Queue(np.zeros((channels, 0), np.float32))
        shape = (max(channels, len(chain.ears.strategies)), len(chain.ears.electrodes), 0)
        lead = chain.ears.strategies[0].lead_frames
        self._outputs = [
            Queue(self._input.waiting, chain.delay_samples),
            Queue(np.zeros(shape, np.float32), lead),
            Queue(np.zeros(shape, np.uint8), lead),
            Queue(np.zeros((len(chain.scenes), 0), np.float32)),
            Queue(np.zeros(shape, bool), lead),
        ]

    def _run(self, audio: np.ndarray, end_sample: int | None = None) -> Result:
        chain, calls = self.chain, list[Arrays]()
        if audio.size:
            engine = self.engine_for(self._channels)
            for start in range(0, audio.shape[1], engine.block_samples):
                block = np.ascontiguousarray(audio[:, start : start + engine.block_samples])
                arrays, self._state = engine(block, self._state, self.controls, end_sample)
                calls.append(arrays)
            for queue, *parts in zip(self._outputs, *calls, strict=True):
                queue.add(*parts)
        strategy = chain.ears.strategies[0]
        frames, hops = strategy.frame_count(self._samples), -(-self._samples // chain.hop_samples)
        totals = (self._samples, frames, frames, hops, frames)
        out = [queue.release(total) for queue, total in zip(self._outputs, totals, strict=True)]
        return Result(
            out[0],
            out[1],
            out[2],
            out[3],
            out[4],
            chain.scenes,
            chain.ears.electrodes,
            strategy.rate_hz,
            float(self.controls.input_gain_db),
        ).shaped_like(self._like)

    def push(self, chunk: Any) -> Result:
        """``chunk`` is (samples,) or (channels, samples), at `sample_rate`."""
        audio = as_channels(chunk)
        if audio.size:
            check_range(float(np.abs(audio).max(initial=0, where=np.isfinite(audio))))
        if not self._samples:
            self._begin(len(audio))
        elif not audio.size:
            return self._run(audio)
        elif len(audio) != self._channels:
            raise InputError(
                f"this stream has {self._channels} channel(s), and the chunk {len(audio)}"
            )
        self._like = (
            chunk if hasattr(chunk, "shape") else audio[0] if np.ndim(chunk) == 1 else audio
        )
        self._samples += audio.shape[1]
        self._input.add(audio)
        return self._run(
            self._input.release(self._samples - self._samples % self.chain.hop_samples)
        )

    def flush(self) -> Result:
        """Ends the signal. The next push starts a new one."""
        chain, rest = self.chain, self._input.release(self._samples)
        end_sample = rest.shape[1] + chain.delay_samples
        # Zeros push the last samples through the delay, and complete the last frames.
        frame_samples = chain.ears.strategies[0].frame_samples
        needed = (end_sample + frame_samples) * (self._samples > 0)
        padding = needed + -needed % chain.hop_samples - rest.shape[1]
        result = self._run(np.pad(rest, [(0, 0), (0, padding)]), end_sample)
        self._begin(self._channels)
        return result

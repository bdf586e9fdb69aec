"""A recording at any sample rate through a stream, a block at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import soxr

from .result import Result, join
from .stream import Queue, Stream


def measure(blocks: Iterable[np.ndarray]) -> tuple[int, float]:
    """The length in samples, and the rms over all channels."""
    samples, energy = 0, 0.0
    for block in blocks:
        samples += block.shape[1]
        energy += float(np.square(block, dtype=np.float64).sum()) / len(block)
    return samples, (energy / max(samples, 1)) ** 0.5


def run_recording(
    stream: Stream, blocks: Iterable[np.ndarray], sample_rate: int, channels: int
) -> Iterator[Result]:
    """Results for (channels, samples) blocks, with the enhanced audio back at ``sample_rate``.

    What lies above the chain's band gets the attenuation floor. So bypass returns the input itself.
    """
    chain = stream.chain
    if sample_rate == chain.sample_rate:
        yield from map(stream.push, blocks)
        yield stream.flush()
        return
    floor_db = 0 if chain.suppressor is None else chain.floor_db * float(stream.controls.strength)
    above = np.float32(10 ** (floor_db / 20))
    down = soxr.ResampleStream(sample_rate, chain.sample_rate, channels)
    up = soxr.ResampleStream(chain.sample_rate, sample_rate, channels)
    empty = np.zeros((channels, 0), np.float32)
    original, narrow, change = Queue(empty), Queue(empty), Queue(empty)
    samples = 0

    def step(block: np.ndarray, last: bool) -> Result:
        low = down.resample_chunk(np.ascontiguousarray(block.T), last).T
        if last and not narrow.released + narrow.waiting.shape[1] + low.shape[1]:
            low = np.zeros(
                (channels, 1), np.float32
            )  # Shorter than one sample at the chain's rate.
        original.add(block)
        narrow.add(low)
        result = join([stream.push(low), stream.flush()]) if last else stream.push(low)
        added = result.enhanced - above * narrow.release(narrow.released + result.enhanced.shape[1])
        change.add(up.resample_chunk(np.ascontiguousarray(added.T), last).T)
        if last:  # Rounding the length twice may have cost a few samples.
            change.add(np.zeros_like(original.waiting))
        enhanced = change.release(samples)
        return replace(result, enhanced=enhanced + above * original.release(change.released))

    for block in blocks:
        samples += block.shape[1]
        yield step(block, False)
    yield step(empty, True)

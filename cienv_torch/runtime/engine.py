"""Two ways to run a chain's one ``forward`` on arrays: eagerly, or as its own ONNX graph."""

from typing import Protocol

import numpy as np
import torch

from ..chain import Chain, Controls, Output
from ..dsp.stage import State
from .graph_cache import recording_graph

Arrays = list[np.ndarray]  # In the order of `Output`, without the batch axis.


class Engine(Protocol):
    block_samples: int  # The longest call that is still efficient.

    def __call__(
        self, audio: np.ndarray, state: State, controls: Controls, end_sample: int | None
    ) -> tuple[Arrays, State]: ...


class EagerEngine:
    """Starts at once, on any device, with any stage."""

    block_samples = 2**16

    def __init__(self, chain: Chain) -> None:
        self.chain = chain

    def __call__(
        self, audio: np.ndarray, state: State, controls: Controls, end_sample: int | None
    ) -> tuple[Arrays, State]:
        with torch.no_grad():
            batch = torch.from_numpy(audio[None]).to(self.chain.scene_numbers.device)
            output, state = self.chain(batch, state, controls, end_sample)
        return [part[0].cpu().numpy() for part in output], state


class GraphEngine:
    """Takes a moment to build, and then is several times faster. Threads may share it."""

    block_samples = 2**14

    def __init__(self, chain: Chain, channels: int) -> None:
        from ..graph.session import open_session

        self.session = open_session(recording_graph(chain, channels))
        inputs = {entry.name: entry.shape for entry in self.session.get_inputs()}
        self.start = np.zeros(inputs["state"], np.float32)
        self.outputs = [*Output._fields, "next_state"]

    def __call__(
        self, audio: np.ndarray, state: State, controls: Controls, end_sample: int | None
    ) -> tuple[Arrays, State]:
        feed = {name: np.array([value], np.float32) for name, value in controls._asdict().items()}
        feed["end_sample"] = np.array([audio.shape[1] if end_sample is None else end_sample])
        feed |= {"audio": audio[None], "state": self.start if state is None else state}
        *parts, state = self.session.run(self.outputs, feed)
        return [part[0] for part in parts], state

"""A nest of state tensors as one flat tensor, which is cheaper to pass around."""

import math

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from ..dsp.stage import State


class Layout:
    """How to pack and unpack states that are shaped like ``example``. Flat is (1, size)."""

    def __init__(self, example: State) -> None:
        leaves, self._tree = tree_flatten(example)
        self._present = [leaf is not None for leaf in leaves]
        self._forms = [(leaf.shape, leaf.dtype) for leaf in leaves if leaf is not None]
        self._sizes = [math.prod(shape) for shape, _ in self._forms]
        self.size = max(1, sum(self._sizes))

    def pack(self, state: State) -> Tensor:
        # Most parts are (1, 1, size) already, and then need no node to reshape them.
        leaves = [
            leaf.reshape(1, 1, -1).float() for leaf in tree_flatten(state)[0] if leaf is not None
        ]
        return torch.cat(leaves or [torch.zeros(1, 1, 1)], 2).reshape(1, self.size)

    def unpack(self, flat: Tensor) -> State:
        parts = zip(
            flat.reshape(1, 1, self.size).split(self._sizes or 1, 2), self._forms, strict=False
        )
        leaves = (part.reshape(shape).to(dtype) for part, (shape, dtype) in parts)
        return tree_unflatten(
            [next(leaves) if there else None for there in self._present], self._tree
        )

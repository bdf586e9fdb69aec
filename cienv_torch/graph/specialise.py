"""Cheaper paths through a graph for the call lengths that a device uses.

On short calls the number of nodes sets the cost, and many only work out shapes. With the length
fixed they fold away. The general graph stays, as the last arm of an ``If`` on the length. Each
arm keeps its own copy of the weights: ONNX Runtime pays on every call for each value that an arm
takes from outside.
"""

import copy
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from . import session  # noqa: F401  (onnxslim loads ONNX Runtime, so telemetry must be off first.)
from .nesting import rename

import onnxslim  # isort: skip


def _slim(model: onnx.ModelProto) -> onnx.ModelProto:
    return onnxslim.slim(model, skip_fusion_patterns=["FusionGemm"])


def _drop_single_windows(graph: onnx.GraphProto) -> None:
    """Where a call has one window, gathering it copies the whole input in order."""
    one_row = {tensor.name for tensor in graph.initializer if tensor.dims[:-1] == [1]}
    for node in graph.node:
        if "windows/Gather" in node.name and node.input[1] in one_row:
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
    del graph.value_info[:]


def _arm(model: onnx.ModelProto, samples: int | None) -> onnx.GraphProto:
    model = copy.deepcopy(model)
    if samples:
        model.graph.input[0].type.tensor_type.shape.dim[2].dim_value = samples
    model = _slim(model)
    if samples:
        _drop_single_windows(model.graph)
        model = _slim(model)
    inputs = {entry.name: entry.name for entry in model.graph.input}
    return rename(model.graph, f"{samples or 'any'}/", inputs)


def specialise(model: onnx.ModelProto, lengths: Sequence[int]) -> None:
    """Adds, in place, a path for each of these lengths of ``audio``."""
    rest = _arm(model, None)
    for samples in reversed(lengths):
        names = [f"{samples}?/{output.name}" for output in model.graph.output]
        wanted, matches = f"{samples}?/wanted", f"{samples}?/matches"
        nodes = [
            helper.make_node("Equal", ["samples", wanted], [matches]),
            helper.make_node(
                "If", [matches], names, then_branch=_arm(model, samples), else_branch=rest
            ),
        ]
        outputs = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names
        ]
        rest = helper.make_graph(
            nodes, wanted, [], outputs, [numpy_helper.from_array(np.array([samples]), wanted)]
        )
    graph = model.graph
    rest.node[-1].output[:] = [output.name for output in graph.output]
    for field in (graph.node, graph.initializer, graph.value_info):
        del field[:]
    graph.node.extend([helper.make_node("Shape", ["audio"], ["samples"], start=2), *rest.node])
    graph.initializer.extend(rest.initializer)

"""Putting one ONNX graph inside another."""

from collections.abc import Mapping

import onnx


def rename(graph: onnx.GraphProto, prefix: str, outer: Mapping[str, str]) -> onnx.GraphProto:
    """Prefixes every name at every depth, in place. Inputs in ``outer`` become those values."""

    def new(name: str) -> str:
        return name and outer.get(name, prefix + name)

    for entry in [entry for entry in graph.input if entry.name in outer]:
        graph.input.remove(entry)
    for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
        value.name = new(value.name)
    for node in graph.node:
        node.name = new(node.name)
        node.input[:], node.output[:] = map(new, list(node.input)), map(new, list(node.output))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, prefix, outer)
    return graph

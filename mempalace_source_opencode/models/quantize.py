"""Rewrites the default model to multiply in 8 bits, which is about twice as quick.

Plain 8-bit arithmetic moves a vector too far, because a few channels, and a few tokens in the feed-forward
layers, are far larger than the rest and use up the range. Both are scaled down first.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_empty_tensor_value_info, make_node, make_opsetid
from onnx.numpy_helper import from_array, to_array

# Any prose and code will do: the large channels of the narrow layers belong to the model, not to the text.
_SAMPLE = (
    "> Why does the login page time out since Tuesday?\n\nThe pool was exhausted, because each request "
    "opened a connection. I moved it to `src/db/pool.ts`.\n\n## Plan\n1. Add the **migration** (v2.14)\n"
    "2. Run `npm test -- --watch=false`\n\ndef total(items):\n    return sum(i.price * i.qty for i in items)"
)
# How much of a channel's size moves from the activations into the weights.
_SMOOTHING = 0.45


def quantized(file: Path, outputs_of: Callable[[bytes, str], list[Any]]) -> bytes:
    """`outputs_of` runs a model on a text."""
    model = onnx.load(file)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    products = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    sources = list(dict.fromkeys(node.input[0] for node in products))
    graph.output.extend(map(make_empty_tensor_value_info, sources))
    activations = outputs_of(model.SerializeToString(), _SAMPLE)[-len(sources) :]
    del graph.output[-len(sources) :]
    channels = {
        name: np.maximum(np.abs(seen[0]).max(axis=0), 1) ** _SMOOTHING
        for name, seen in zip(sources, activations, strict=True)
    }

    nodes, smoothed = [], set()
    for node in graph.node:
        if node not in products:
            nodes.append(node)
            continue
        source, matrix = node.input[0], to_array(weights[node.input[1]])
        graph.initializer.remove(weights[node.input[1]])
        # In the wide layer the large channels differ from text to text, so no sample can tell them.
        if matrix.shape[0] <= matrix.shape[1]:
            if source not in smoothed:
                smoothed.add(source)
                graph.initializer.append(from_array(1 / channels[source], f"{source}.channels"))
                nodes.append(make_node("Mul", [source, f"{source}.channels"], [f"{source}.smooth"]))
            source, matrix = f"{source}.smooth", matrix * channels[source][:, None]
        nodes += _in_8_bits(graph, source, matrix, node.output[0])
    del graph.node[:]
    graph.node.extend(nodes)
    model.opset_import.append(make_opsetid("com.microsoft", 1))
    content: bytes = model.SerializeToString()
    return content


def _in_8_bits(graph: onnx.GraphProto, source: str, matrix: Any, result: str) -> list[onnx.NodeProto]:
    int8, scales, peak, level, scaled = (
        f"{result}.{step}" for step in ("int8", "scales", "peak", "level", "scaled")
    )
    steps = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / 127
    graph.initializer.extend(
        [from_array(np.rint(matrix / steps).astype(np.int8), int8), from_array(steps, scales)]
    )

    def product(left: str, output: str) -> onnx.NodeProto:
        return make_node("DynamicQuantizeMatMul", [left, int8, scales], [output], domain="com.microsoft")

    # The attention's matrices are square, and its tokens are alike in size.
    if matrix.shape[0] == matrix.shape[1]:
        return [product(source, result)]
    return [
        make_node("ReduceMax", [source], [peak], axes=[-1]),
        make_node("Div", [source, peak], [level]),
        product(level, scaled),
        make_node("Mul", [scaled, peak], [result]),
    ]

"""Rewrites the default model to multiply in 8 bits, which is about twice as quick.

Plain 8-bit arithmetic moves a vector too far, because a few channels and a few tokens of the feed-forward
layers are a hundred times larger than the rest and use up the range. Both are scaled down first.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_empty_tensor_value_info, make_node, make_opsetid
from onnx.numpy_helper import from_array, to_array

# Any prose and code will do: the large channels belong to the model, not to the text.
_SAMPLE = (
    "> Why does the login page time out since Tuesday?\n\nThe pool was exhausted, because each request "
    "opened a connection. I moved it to `src/db/pool.ts`.\n\n## Plan\n1. Add the **migration** (v2.14)\n"
    "2. Run `npm test -- --watch=false`\n\ndef total(items):\n    return sum(i.price * i.qty for i in items)"
)
# How much of a channel's size moves from the activations into the weights.
_SMOOTHING = 0.3
# Errors in the first layers grow through the rest, so their widest products stay in floating point.
_EXACT_LAYERS = 2


def quantized(source: Path, outputs_of: Callable[[bytes, str], list[Any]]) -> bytes:
    """`outputs_of` runs a model on a text."""
    model = onnx.load(source)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    products = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    narrowing = [node for node in products if _shape(weights, node)[0] > _shape(weights, node)[1]]
    feed_forward = [node for node in products if len(set(_shape(weights, node))) > 1]

    graph.output.extend(make_empty_tensor_value_info(node.input[0]) for node in feed_forward)
    activations = outputs_of(model.SerializeToString(), _SAMPLE)[-len(feed_forward) :]
    del graph.output[-len(feed_forward) :]
    peaks = {
        node.output[0]: np.abs(seen[0]).max(axis=0)
        for node, seen in zip(feed_forward, activations, strict=True)
    }

    chosen = {node.output[0] for node in products} - {node.output[0] for node in narrowing[:_EXACT_LAYERS]}
    nodes = []
    for node in graph.node:
        if node.output[0] in chosen:
            matrix = weights[node.input[1]]
            nodes += _in_8_bits(graph, node, to_array(matrix), peaks.get(node.output[0]))
            graph.initializer.remove(matrix)
        else:
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
    model.opset_import.append(make_opsetid("com.microsoft", 1))
    content: bytes = model.SerializeToString()
    return content


def _shape(weights: dict[str, onnx.TensorProto], node: onnx.NodeProto) -> list[int]:
    return list(weights[node.input[1]].dims)


def _in_8_bits(graph: onnx.GraphProto, node: onnx.NodeProto, matrix: Any, peaks: Any) -> list[onnx.NodeProto]:
    source, name, result = node.input[0], node.input[1], node.output[0]

    def constant(suffix: str, value: Any) -> str:
        graph.initializer.append(from_array(value, f"{name}.{suffix}"))
        return f"{name}.{suffix}"

    def product(left: str, right: Any, output: str) -> onnx.NodeProto:
        scales = np.maximum(np.abs(right).max(axis=0), 1e-12) / 127
        inputs = [left, constant("int8", np.rint(right / scales).astype(np.int8)), constant("scales", scales)]
        return make_node("DynamicQuantizeMatMul", inputs, [output], domain="com.microsoft")

    if peaks is None:
        return [product(source, matrix, result)]
    channels = np.maximum(peaks, 1) ** _SMOOTHING
    smooth, peak, level, scaled = (f"{name}.{step}" for step in ("smooth", "peak", "level", "scaled"))
    return [
        make_node("Mul", [source, constant("channels", 1 / channels)], [smooth]),
        make_node("ReduceMax", [smooth], [peak], axes=[-1]),
        make_node("Div", [smooth, peak], [level]),
        product(level, matrix * channels[:, None], scaled),
        make_node("Mul", [scaled, peak], [result]),
    ]

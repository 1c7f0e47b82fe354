"""Writes a six-layer MiniLM as an ONNX graph, from its weights: in floating point, or to multiply in 8 bits.

Plain 8-bit arithmetic moves a vector too far, because a few channels, and a few tokens in the feed-forward
layers, are far larger than the rest and use up the range. Both are scaled down first.

ONNX Runtime's fused attention and skip-layer-norm are slower on a CPU than the plain nodes used here.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

Array = np.ndarray[Any, Any]
# By the names, and in the layout, of Hugging Face's `BertModel`.
Weights = Mapping[str, Array]

_LAYERS, _HEADS, _WIDTH = 6, 12, 384
_MICROSOFT = {"FusedMatMul", "Gelu", "MatMulIntegerToFloat"}
# How much of a channel's size moves from the activations into the weights.
_SMOOTHING = 0.55
# GELU is never below -0.17, so few of the 256 levels need be negative.
_GELU_FLOOR, _GELU_ZERO = 0.17, 20
# The neurons with the largest weights are each split in two, so that the other weights get finer steps.
_SPLIT_NEURONS = 32
# It is the default, but `make_weights_unsigned` must be able to change it.
_WEIGHT_ZERO = np.int8(0)


class Graph:
    """Takes `rows`, each token's three rows of the embedding table, and gives a vector, then any logit.

    Without `sample` it is exact, and `probes` names values within it. With `sample`, which holds those values
    for some text, it multiplies in 8 bits.
    """

    def __init__(self, weights: Weights, sample: Mapping[str, Array] | None = None) -> None:
        self._weights, self._sample = weights, sample
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self.probes: list[str] = []
        classifies = "classifier.weight" in weights

        rows = self._add("Cast", "rows", to=onnx.TensorProto.FLOAT)
        x = self._add("Sum", *(self._add("Gather", rows, np.array(kind)) for kind in range(3)))
        norm = "embeddings.LayerNorm"
        for number in range(_LAYERS):
            layer = f"encoder.layer.{number}"
            # A classifier reads the first token alone, so the last layer need not compute the others.
            x = self._attention(x, norm, layer, first_only=classifies and number == _LAYERS - 1)
            x, norm = self._feed_forward(x, layer), f"{layer}.output.LayerNorm"
        x = self._add("LayerNormalization", x, *self._parameters(norm), epsilon=1e-12)
        self._outputs = [self._add("ReduceMean", x, axes=[0], keepdims=0)]
        if classifies:
            pooled = self._add("Tanh", self._add("Gemm", x, *self._parameters("pooler.dense")))
            self._outputs.append(self._add("Gemm", pooled, *self._parameters("classifier")))

    def model(self, *, with_probes: bool = False) -> onnx.ModelProto:
        rows = helper.make_tensor_value_info("rows", onnx.TensorProto.FLOAT16, [3, "tokens", _WIDTH])
        outputs = self._outputs + self.probes * with_probes
        graph = helper.make_graph(
            self._nodes,
            "minilm",
            [rows],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, ir_version=8, opset_imports=opsets)

    def _attention(self, x: str, norm: str, layer: str, *, first_only: bool) -> str:
        source, context = f"{layer}.source", f"{layer}.context"
        sizes, context_sizes = self._channel_sizes(source), self._channel_sizes(context)
        gain, shift = self._parameters(norm)
        self._add("LayerNormalization", x, gain / sizes, shift / sizes, epsilon=1e-12, probe=source)
        kept = self._add("Gather", source, np.array([0])) if first_only else source

        def heads(x: str, name: str, divisor: Any) -> str:
            matrix, bias = self._parameters(f"{layer}.attention.self.{name}")
            x = self._linear(x, matrix * sizes[:, None] / divisor, bias / divisor)
            return self._add("Reshape", x, np.array([-1, _HEADS, _WIDTH // _HEADS]))

        query = heads(kept, "query", (_WIDTH / _HEADS) ** 0.5)
        key, value = heads(source, "key", 1), heads(source, "value", context_sizes)
        # These read [token, head, channel] as one matrix for each head, without a copy.
        scores = self._add("FusedMatMul", query, key, transBatchA=1, transBatchB=1, transB=1)
        x = self._add("FusedMatMul", self._add("Softmax", scores), value, transBatchB=1)
        self._add("Reshape", self._add("Transpose", x, perm=[1, 0, 2]), np.array([-1, _WIDTH]), probe=context)
        matrix, bias = self._parameters(f"{layer}.attention.output.dense")
        x = self._linear(context, matrix * context_sizes[:, None], bias)
        return self._add("Add", x, self._add("Mul", kept, sizes))

    def _feed_forward(self, x: str, layer: str) -> str:
        narrow = f"{layer}.narrow"
        sizes = self._channel_sizes(narrow)
        gain, shift = self._parameters(f"{layer}.attention.output.LayerNorm")
        up, up_bias = self._parameters(f"{layer}.intermediate.dense")
        down, down_bias = self._parameters(f"{layer}.output.dense")
        # The second product's bias arrives with the residual, and the first product takes it out again.
        shift, up_bias = shift + down_bias, up_bias - (down_bias[:, None] * up).sum(axis=0)
        if self._sample:
            neurons = np.arange(len(down))
            neurons = np.append(neurons, np.argsort(-np.abs(down).max(axis=1))[:_SPLIT_NEURONS])
            down = (down / np.bincount(neurons).astype(np.float32)[:, None])[neurons]
            up, up_bias = up[:, neurons], up_bias[neurons]
        self._add("LayerNormalization", x, gain / sizes, shift / sizes, epsilon=1e-12, probe=narrow)
        wide = self._add("Gelu", self._linear(narrow, up * sizes[:, None], up_bias))
        x = self._product_by_token(wide, down) if self._sample else self._add("MatMul", wide, down)
        return self._add("Add", x, self._add("Mul", narrow, sizes))

    def _linear(self, x: str, matrix: Array, bias: Array) -> str:
        if not self._sample:
            return self._add("Gemm", x, matrix, bias)
        levels, step, zero = (f"{x}.{part}" for part in ("levels", "step", "zero"))
        if not any(levels in node.output for node in self._nodes):  # Query, key and value share one.
            self._nodes.append(helper.make_node("DynamicQuantizeLinear", [x], [levels, step, zero]))
        int8, steps = _in_8_bits(matrix)
        return self._add("MatMulIntegerToFloat", levels, int8, step, steps, zero, _WEIGHT_ZERO, bias)

    def _product_by_token(self, x: str, matrix: Array) -> str:
        """In the wide layer the large channels differ from text to text, so each token gets its own step."""
        step = self._add("Mul", self._add("ReduceMax", x, axes=[1]), np.float32(1 / (255 - _GELU_ZERO)))
        step = self._add("Max", step, np.float32(_GELU_FLOOR / _GELU_ZERO))
        flat, zero = self._add("Reshape", step, np.array([-1])), np.uint8(_GELU_ZERO)
        zeros = self._add("Expand", zero, self._add("Shape", flat))
        levels = self._add("QuantizeLinear", x, flat, zeros, axis=0)
        int8, steps = _in_8_bits(matrix)
        product = self._add("MatMulIntegerToFloat", levels, int8, np.float32(1), steps, zero, _WEIGHT_ZERO)
        return self._add("Mul", product, step)

    def _channel_sizes(self, probe: str) -> Array:
        if not self._sample:
            return np.ones(_WIDTH, np.float32)
        sizes: Array = np.maximum(np.abs(self._sample[probe]).max(axis=0), 1) ** _SMOOTHING
        return sizes

    def _parameters(self, name: str) -> tuple[Array, Array]:
        return self._weights[f"{name}.weight"].T, self._weights[f"{name}.bias"]

    def _add(self, operator: str, *inputs: Any, probe: str = "", **attributes: Any) -> str:
        """Adds a node, and returns the name of its result. An input is such a name, or a constant."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self._constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self._constants)}"))
            names.append(value if isinstance(value, str) else self._constants[-1].name)
        if probe:
            self.probes.append(probe)
        result = probe or f"n{len(self._nodes)}"
        domain = "com.microsoft" if operator in _MICROSOFT else ""
        self._nodes.append(helper.make_node(operator, names, [result], domain=domain, **attributes))
        return result


def over_many_texts(model: onnx.ModelProto) -> onnx.ModelProto:
    """Takes a sequence of `rows`, and gives a sequence for each output. Each text is still computed alone."""
    one = model.graph
    outputs = [f"{output.name}.each" for output in one.output]
    body = helper.make_graph(one.node, one.name, one.input, one.output)
    graph = helper.make_graph(
        [helper.make_node("SequenceMap", ["texts"], outputs, body=body)],
        "texts",
        [helper.make_tensor_sequence_value_info("texts", onnx.TensorProto.FLOAT16, None)],
        [helper.make_tensor_sequence_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        one.initializer,  # ONNX Runtime would hold several copies of those within the body.
    )
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)


def make_weights_unsigned(model: onnx.ModelProto) -> None:
    """The weights and their zero points move up by the same amount, so the products stay the same."""
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            shifted = (numpy_helper.to_array(tensor).astype(np.int16) + 128).astype(np.uint8)
            tensor.CopyFrom(numpy_helper.from_array(shifted, tensor.name))


def overflow_test() -> onnx.ModelProto:
    """Gives zeros if the processor adds the largest products of unsigned and signed bytes correctly."""
    return parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        test () => (int32[2, 2] lost)
        <uint8[2, 2] a = {255, 255, 255, 255}, int8[2, 2] b = {127, 127, 127, 127}, int32 right = {64770}> {
            product = MatMulInteger(a, b)
            lost = Sub(right, product)
        }""")


def _in_8_bits(matrix: Array) -> tuple[Array, Array]:
    steps = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / 127
    return np.rint(matrix / steps).astype(np.int8), steps

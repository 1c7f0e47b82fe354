"""Makes the files that `Encoder` runs from a downloaded model. Only its first use needs this."""

import io
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.external_data_helper import set_external_data
from onnx.numpy_helper import to_array
from safetensors.numpy import load_file

from ..support.atomic import write_json, write_private
from . import runtime, tokenizer
from .graph import Graph, Weights, make_weights_unsigned, over_many_texts, overflow_test

# Any prose and code will do: the large channels of the narrow layers belong to the model, not to the text.
_SAMPLE = (
    "> Why does the login page time out since Tuesday?",
    "The pool was exhausted, because each request opened a connection. I moved it to `src/db/pool.ts`.\n\n"
    "## Plan\n1. Add the **migration** (v2.14)\n2. Run `npm test -- --watch=false`\n\n"
    "def total(items):\n    return sum(i.price * i.qty for i in items)",
)
# Windows maps a part of a file only from a multiple of this.
_ALIGNMENT = 1 << 16


def convert(original: Path, files: runtime.Files) -> None:
    weights = _read_weights(original)
    is_reranker = "classifier.weight" in weights
    table = np.concatenate(
        [weights[f"embeddings.{kind}_embeddings.weight"] for kind in ("token_type", "position", "word")],
        dtype=np.float16,
    )
    np.save(content := io.BytesIO(), table)
    made = {files.table: content.getvalue(), files.overflow: overflow_test().SerializeToString()}

    exact = Graph(weights)
    model = exact.model(with_probes=True)
    if is_reranker:
        sample, check = (tokenizer.pair(*texts) for texts in (_SAMPLE, runtime.CHECK))
    else:
        sample, check = (tokenizer.single("\n\n".join(texts)) for texts in (_SAMPLE, runtime.CHECK))
    session = runtime.open_session(model.SerializeToString(), for_one_use=True)
    seen = session.run(exact.probes, runtime.inputs(table, sample))
    truth = session.run(None, runtime.inputs(table, check))[0]
    del session, model

    quick = over_many_texts(Graph(weights, dict(zip(exact.probes, seen, strict=True))).model())
    made[files.quick] = quick.SerializeToString()
    make_weights_unsigned(quick)
    made[files.unsigned] = quick.SerializeToString()
    if not is_reranker:
        made |= _mappable(exact.model(), files.exact)
    for file, data in made.items():
        write_private(file, data)
    sizes = {file.name: len(data) for file, data in made.items()}
    write_json(files.check, runtime.Check(check, truth.tolist(), sizes))


def _read_weights(file: Path) -> Weights:
    if file.suffix == ".safetensors":
        return {name.removeprefix("bert."): array for name, array in load_file(file).items()}
    graph = onnx.load(file).graph
    weights = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    # The export transposed the matrices and dropped their names, but each is followed by its named bias.
    matrices = {node.output[0]: node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for node in graph.node:
        if node.op_type == "Add" and node.input[0].endswith(".bias") and node.input[1] in matrices:
            weights[node.input[0].removesuffix("bias") + "weight"] = weights[matrices[node.input[1]]].T
    return weights


def _mappable(model: onnx.ModelProto, file: Path) -> dict[Path, bytes]:
    """Puts the matrices in a file of their own, which ONNX Runtime maps and need not read."""
    data, content = file.with_suffix(".data"), io.BytesIO()
    for tensor in model.graph.initializer:
        if len(tensor.dims) == 2:
            offset = content.seek(-content.tell() % _ALIGNMENT, io.SEEK_CUR)
            set_external_data(tensor, data.name, offset, content.write(tensor.raw_data))
            tensor.ClearField("raw_data")
    return {data: content.getvalue(), file: model.SerializeToString()}


if __name__ == "__main__":
    convert(Path(sys.argv[1]), runtime.Files(*map(Path, sys.argv[2:])))

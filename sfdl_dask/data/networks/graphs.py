"""Rewriting an ONNX graph into an equal one that ONNX Runtime runs sooner."""

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array


def prepared(content: bytes) -> tuple[bytes, bool]:
    """The graph to run, and whether it begins by scaling its input."""
    model = onnx.load_model_from_string(content)
    graph = model.graph
    weights = {tensor.name: tensor.data_type for tensor in graph.initializer}
    used = {name for node in graph.node for name in node.input}
    # Some files list their weights as inputs, even weights that they no longer have.
    inputs = [value for value in graph.input if value.name in used - weights.keys()]
    nodes = [new for node in graph.node for new in _without_prelu(node, weights)]
    del graph.input[:], graph.node[:]
    graph.input.extend(inputs)
    graph.node.extend(nodes)
    first = next(node for node in nodes if inputs[0].name in node.input)
    return model.SerializeToString(), first.op_type in ("Sub", "Add", "Mul", "Div")


def _without_prelu(node: onnx.NodeProto, types: dict[str, int]) -> list[onnx.NodeProto]:
    """PRelu(x) = a·x + (1 − a)·Relu(x), which keeps the convolutions' blocked layout."""
    if node.op_type != "PRelu" or types.get(node.input[1]) != onnx.TensorProto.FLOAT:
        return [node]
    (x, a), (y,) = node.input, node.output
    one, rest, positive, linear, bent = (f"{y}/prelu-{i}" for i in range(5))
    return [
        make_node("Constant", [], [one], value=from_array(np.ones(1, np.float32))),
        make_node("Sub", [one, a], [rest]),
        make_node("Relu", [x], [positive]),
        make_node("Mul", [x, a], [linear]),
        make_node("Mul", [positive, rest], [bent]),
        make_node("Add", [linear, bent], [y]),
    ]

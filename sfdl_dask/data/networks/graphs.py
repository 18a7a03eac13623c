"""Rewriting an ONNX graph into an equal one that ONNX Runtime runs sooner."""

import onnx


def prepared(content: bytes) -> tuple[bytes, bool]:
    """The graph to run, and whether it begins by scaling its input."""
    model = onnx.load_model_from_string(content)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    used = {name for node in graph.node for name in node.input}
    # Some files list their weights as inputs, even weights that they no longer have.
    inputs = [value for value in graph.input if value.name in used - weights]
    del graph.input[:]
    graph.input.extend(inputs)
    first = next(node for node in graph.node if inputs[0].name in node.input)
    return model.SerializeToString(), first.op_type in ("Sub", "Add", "Mul", "Div")

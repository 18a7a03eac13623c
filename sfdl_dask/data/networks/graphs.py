"""Reading ONNX files, and rewriting them into equal ones that ONNX Runtime runs sooner.

The onnx package takes a second to import. The few fields needed here are declared instead, and
protobuf carries the others along unread.
"""

from functools import cache
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

# From onnx.proto: each field's number, and its type, which is in a list if it repeats.
_MESSAGES: dict[str, dict[str, tuple[int, Any]]] = {
    "Model": {"graph": (7, "Graph")},
    "Graph": {
        "node": (1, ["Node"]),
        "initializer": (5, ["Tensor"]),
        "input": (11, ["Value"]),
        "output": (12, ["Value"]),
        "value_info": (13, ["Value"]),
    },
    "Node": {"input": (1, ["string"]), "output": (2, ["string"]), "op_type": (4, "string")},
    "Tensor": {
        "dims": (1, ["int64"]),
        "data_type": (2, "int32"),
        "float_data": (4, ["float"]),
        "name": (8, "string"),
        "raw_data": (9, "bytes"),
    },
    "Value": {"name": (1, "string"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType")},
    "TensorType": {"shape": (2, "bytes")},
}
_FLOAT, _ONE = 1, "prelu/one"
_TYPES = {_FLOAT: "<f4", 3: "i1"}


@cache
def _model_class() -> Any:
    kinds, file = descriptor_pb2.FieldDescriptorProto, descriptor_pb2.FileDescriptorProto()
    file.name = "onnx"
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = message.field.add(name=field_name, number=number, label=kinds.LABEL_OPTIONAL)
            if isinstance(kind, list):
                field.label, kind = kinds.LABEL_REPEATED, kind[0]
            if kind in _MESSAGES:
                field.type_name = f".{kind}"
            field.type = getattr(
                kinds, "TYPE_MESSAGE" if field.type_name else f"TYPE_{kind.upper()}"
            )
    return message_factory.GetMessages([file])["Model"]


def weights_of(content: bytes) -> dict[str, np.ndarray]:
    """A file's float32 and int8 weights, by name."""
    return {
        tensor.name: np.frombuffer(
            tensor.raw_data or np.array(tensor.float_data, "<f4").data, _TYPES[tensor.data_type]
        ).reshape(tensor.dims)
        for tensor in _model_class().FromString(content).graph.initializer
        if tensor.data_type in _TYPES
    }


def prepared(content: bytes, *, free_size: bool = False) -> bytes:
    """The graph to run. With `free_size`, it states no shapes."""
    model = _model_class().FromString(content)
    graph = model.graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    inputs = _inputs(graph)
    nodes = [new for node in graph.node for new in _without_prelu(node, types)]
    if len(nodes) > len(graph.node):
        graph.initializer.add(name=_ONE, data_type=_FLOAT, dims=[1], float_data=[1])
    del graph.input[:], graph.node[:]
    graph.input.extend(inputs)
    graph.node.extend(nodes)
    for value in (*graph.input, *graph.output, *graph.value_info) if free_size else ():
        value.type.tensor_type.ClearField("shape")
    return model.SerializeToString()


def scales_its_input(content: bytes) -> bool:
    """Whether the network begins with arithmetic on the levels, so that it wants them raw."""
    graph = _model_class().FromString(content).graph
    image = _inputs(graph)[0].name
    first = next(node for node in graph.node if image in node.input)
    return first.op_type in ("Sub", "Add", "Mul", "Div")


def _inputs(graph: Any) -> list[Any]:
    """Some files list their weights as inputs too, even weights that they no longer have."""
    used = {name for node in graph.node for name in node.input}
    used -= {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name in used]


def _without_prelu(node: Any, types: dict[str, int]) -> list[Any]:
    """PRelu(x) = a·x + (1 − a)·Relu(x), which keeps the convolutions' blocked layout."""
    if node.op_type != "PRelu" or types.get(node.input[1]) != _FLOAT:
        return [node]
    (x, a), (y,) = node.input, node.output
    rest, positive, linear, bent = (f"{y}/prelu-{i}" for i in range(4))
    steps = [
        ("Sub", [_ONE, a], rest),
        ("Relu", [x], positive),
        ("Mul", [x, a], linear),
        ("Mul", [positive, rest], bent),
        ("Add", [linear, bent], y),
    ]
    return [type(node)(op_type=op, input=inputs, output=[out]) for op, inputs, out in steps]

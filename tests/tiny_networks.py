"""Small ONNX networks whose output NumPy can work out."""

import numpy as np

SIDE, WIDTH = 8, 16


def weights(seed=0, channels=3):
    return np.random.default_rng(seed).normal(size=(channels * SIDE**2, WIDTH)).astype(np.float32)


def write_network(path, seed=0, *, shape=(1, 3, SIDE, SIDE), scales_itself=False):
    """PRelu(x, 0.25), flattened, times `weights`. If it `scales_itself`, x is its input / 255."""
    from onnx import TensorProto, helper, numpy_helper

    values = {"slope": np.float32([0.25]), "w": weights(seed, min(shape[1], shape[3]))}
    nodes = [
        helper.make_node("PRelu", ["scaled" if scales_itself else "x", "slope"], ["bent"]),
        helper.make_node("Flatten", ["bent"], ["flat"]),
        helper.make_node("MatMul", ["flat", "w"], ["y"]),
    ]
    if scales_itself:
        values["white"] = np.float32([255])
        nodes.insert(0, helper.make_node("Div", ["x", "white"], ["scaled"]))
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, (shape[0], WIDTH))],
        [numpy_helper.from_array(value, name) for name, value in values.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    path.write_bytes(model.SerializeToString())
    return str(path)


def output(fed, seed=0, channels=3):
    """What the network gives for inputs that are already scaled and in its layout."""
    return np.where(fed > 0, fed, fed / 4).reshape(len(fed), -1) @ weights(seed, channels)

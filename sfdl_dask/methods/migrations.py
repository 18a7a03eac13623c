"""Models of earlier formats, as the present one. docs/formats/model.md lists the differences."""

from typing import Any

import numpy as np

_RENAMED = {"cell_mean": "region_mean", "cell_whitening": "region_whitening"}


def to_format_2(
    record: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """An SFDL model of format 1 states neither its objective nor its type; its arrays tell."""
    if record["method"] != "sfdl":
        return record, arrays
    objective = "paper" if "bases" in arrays else "margin"
    whitened = objective == "paper" and "offset" in arrays
    params = record["params"] | {"objective": objective}
    values = record["values"] | {"model_type": "whitened-paper" if whitened else objective}
    if "offset" in arrays:  # 0.1.0 did not count them, and has no remainders that would need it
        values.setdefault("n_trained", len(record["classes"]))
    arrays = {_RENAMED.get(name, name): array for name, array in arrays.items()}
    return record | {"params": params, "values": values}, arrays

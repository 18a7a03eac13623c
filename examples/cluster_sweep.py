"""Choose SFDL's parameters on validation data, on a Dask cluster.

python examples/cluster_sweep.py [SCHEDULER_ADDRESS]

Without an address it starts two local workers. Other workers must see the working folder.
"""

import sys
import tempfile

from sfdl_dask import connect, open_results, simulate, summarize, sweep


def main(folder):
    simulate(f"{folder}/faces.zarr", subjects=10, clips=6, frames=12, size=(20, 20))
    grid = {"n_atoms": [2, 8], "code_sparsity": {"log": [0.02, 0.2], "n": 2}, "max_iter": [1, 3]}
    config = {
        "stores": [f"{folder}/faces.zarr"],
        "select": "inner",
        "method": [{"name": "sfdl", "preset": "paper", "grid": grid}],
    }
    with connect(scheduler=sys.argv[1]) if sys.argv[1:] else connect(workers=2):
        (row,) = summarize(sweep(config, f"{folder}/results"))

    tried = open_results(f"{folder}/results", role="validation")
    print(tried.accuracy.groupby("setting").mean().to_series().round(3).to_string())
    print("Chosen in each fold:", *row["chosen"], sep="\n  ")
    print(f"Test accuracy on simulated clips: {row['mean']:.1%} ± {row['standard_error']:.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        main(scratch)

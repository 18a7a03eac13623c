"""A method of your own that shares its stages across a sweep and spreads over a cluster."""

import tempfile

import numpy as np

from sfdl_dask import Identifier, Stage, map_sets, simulate, summarize, sweep


def mean_frame(frames):
    return frames.mean(axis=0).ravel()


def find_means(sets):
    """The costly stage. It has no parameters, so a sweep runs it once a fold."""
    return np.array(map_sets(mean_frame, sets))


def find_centres(means, sets, *, n_components):
    mean = means.mean(axis=0)
    axes = np.linalg.svd(means - mean, full_matrices=False).Vh[:n_components]
    centres = [means[sets.subjects == subject].mean(axis=0) for subject in np.unique(sets.subjects)]
    return {"axes": axes, "centres": centres @ axes.T}


class NearestMean(Identifier):
    """The subject whose mean frame is nearest, among the leading principal components."""

    def __init__(self, n_components=20):
        self.n_components = n_components

    def stages(self, sets):
        means = Stage("means", find_means, sets)
        return Stage("centres", find_centres, means, sets, n_components=self.n_components)

    def decision_function(self, probes):
        points = find_means(probes) @ self.fitted_["axes"].T
        return -np.linalg.norm(points[:, None] - self.fitted_["centres"], axis=2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        simulate(f"{folder}/faces.zarr", subjects=4, clips=12, frames=20)
        method = {"name": NearestMean, "grid": {"n_components": [20, 40]}}
        cells = sweep({"stores": f"{folder}/faces.zarr", "method": method}, f"{folder}/results")
        for row in summarize(cells):
            print(f"Simulated clips, {row['parameters']}: accuracy {np.mean(row['folds']):.0%}")

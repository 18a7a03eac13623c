"""Rank-1 accuracy of SDA on people unseen in training, beside its features with no learning.

python benchmarks/still_to_video.py [--workloads lfw_s2v chokepoint] [--presets default paper]
"""

import argparse

import numpy as np
from common import show, workload_store

from sfdl_dask import SDA, open_sets
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.methods.features.blocks import descriptor_stage, set_means
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.features.memo import Memo, remembering
from sfdl_dask.methods.features.pca import pca_stage
from sfdl_dask.methods.stages import resolve
from sfdl_dask.runtime.tasks import compute, inline

DESCRIPTOR = "mirrored-lpq+mirrored-gabor"  # SDA's own, on frames without a network
WHITENED_DIMENSIONS = (50, 100, 200, 400, 800, 1400)
PRESETS = {
    "default": {
        "SDA()": SDA(),
        "closest frame": SDA(pooling="closest"),
        "no cohort": SDA(cohort_neighbors=0),
    },
    "paper": {"SDA.paper()": SDA.paper(), "no learning": SDA.paper(max_iter=0)},
}


def whitened_pca(train, gallery, probes, known):
    """Scores by number of dimensions: the default's features, mean frames and fused cosines."""
    from sklearn.metrics.pairwise import cosine_similarity

    model, scores = SDA(), dict.fromkeys(WHITENED_DIMENSIONS, 0)
    for features in Features.of(train, DESCRIPTOR, model.frame_size).parts():
        stage = pca_stage(descriptor_stage(train, features), model.pca_components)
        [basis] = compute([resolve(stage, known)])
        videos, stills = (
            basis.project(set_means(features.read(sets), sets.sizes)) / np.sqrt(basis.variances)
            for sets in (probes, gallery)
        )
        for k in scores:
            scores[k] += cosine_similarity(videos[:, :k], stills[:, :k])
    return {f"whitened PCA {k}": found for k, found in scores.items()}


def measure(workload, preset, seed):
    dataset = open_sets(workload_store(workload, seed))
    sets, accuracy = as_sets(dataset), {}
    still = sets.scenarios == "still"
    with inline(), remembering(Memo()):
        for training in dataset["splits"].to_numpy():
            train, gallery, probes = map(
                sets.take, (training, ~training & still, ~training & ~still)
            )
            known, scores = {}, {}
            for name, model in PRESETS[preset].items():
                model.adopt(resolve(model.plan(train), known), train)
                scores[name] = model.match(gallery, probes)
            if preset == "default":
                scores |= whitened_pca(train, gallery, probes, known)
            for name, found in scores.items():
                right = gallery.subjects[found.argmax(axis=1)] == probes.subjects
                accuracy.setdefault(name, []).append(100 * right.mean())
    for name, values in accuracy.items():
        print(f"{workload:12}{name:20}{np.mean(values):5.1f} ± {np.std(values, ddof=1):.1f}")
    return {name: np.mean(values) for name, values in accuracy.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", default=["lfw_s2v", "chokepoint"])
    parser.add_argument("--presets", nargs="+", default=list(PRESETS), choices=PRESETS)
    parser.add_argument("--seed", type=int, default=0, help="draws other splits of lfw_s2v")
    args = parser.parse_args()
    for workload in args.workloads:
        means = {}
        for preset in args.presets:
            means |= measure(workload, preset, args.seed)
        if "SDA()" in means and workload == "lfw_s2v":
            best = max(mean for name, mean in means.items() if name.startswith("whitened"))
            show("over the best whitened PCA", means["SDA()"] - best)
        if "SDA.paper()" in means and workload == "lfw_s2v":
            gain = means["SDA.paper()"] - means["no learning"]
            show("SDA.paper() over no learning", gain)


if __name__ == "__main__":
    main()

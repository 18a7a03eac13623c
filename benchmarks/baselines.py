"""The baselines on `ytc_shaped` (simulated video) on two cores, against their peers and SPAMS.

python benchmarks/baselines.py [--only msm-peer cdl-peer spams NAME...] [--subjects N]

Every time is a fit and the scores of all test clips, reading and preprocessing included.
"""

import argparse
from dataclasses import replace

import numpy as np
from common import CORES, first_split, show, spams_training, timed
from joblib import Parallel, delayed, parallel_config
from scipy.linalg import eigh, subspace_angles, svd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from sfdl_dask import baselines
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import in_memory, join
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.registry import build

NAMES = [getattr(baselines, name).name for name in baselines.__all__]
FEATURES = Features("pixels", (30, 30))


def on_both_cores(function, items, *shared):
    """The peers hold the GIL, so processes serve them better than threads or threaded BLAS."""
    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(CORES)(delayed(function)(item, *shared) for item in items)


def scipy_basis(frames):
    return svd(FEATURES.describe(frames).T, full_matrices=False, check_finite=False)[0][:, :10]


def scipy_scores(probe, gallery):
    return [np.cos(subspace_angles(probe, basis)[-1]) ** 2 for basis in gallery]


def scipy_msm(training, probes):
    gallery, bases = (on_both_cores(scipy_basis, sets.read()) for sets in (training, probes))
    scores = on_both_cores(scipy_scores, bases, np.array(gallery))
    return training.subjects[np.argmax(scores, axis=1)]


def pyriemann_vector(frames):
    from pyriemann.geometry.base import logm
    from pyriemann.geometry.tangentspace import upper

    covariance = np.cov(FEATURES.describe(frames).T)
    covariance[np.diag_indices_from(covariance)] += 1e-3 * np.trace(covariance)
    return upper(logm(covariance)).astype(np.float32)


def pyriemann_cdl(training, probes):
    """Kernel PCA of pyRiemann's logarithms, then scikit-learn's LDA and nearest neighbour."""
    known, unknown = (
        np.array(on_both_cores(pyriemann_vector, sets.read())) for sets in (training, probes)
    )
    mean = known.mean(axis=0)
    known -= mean
    unknown -= mean
    with threadpool_limits(CORES):
        values, vectors = (part[..., 1:] for part in eigh((known @ known.T).astype(float)))
        points, others = vectors * np.sqrt(values), unknown @ known.T @ vectors / np.sqrt(values)
    lda = LinearDiscriminantAnalysis("eigen", shrinkage=1e-3).fit(points, training.subjects)
    axes = lda.scalings_[:, : len(lda.classes_) - 1]
    axes /= np.linalg.norm(axes, axis=0)
    return KNeighborsClassifier(1).fit(points @ axes, training.subjects).predict(others @ axes)


def with_stills(training):
    """The workload has no stills: each subject's first frame stands in for one."""
    firsts = training.take(np.unique(training.subjects, return_index=True)[1])
    stills = in_memory([frames[:1] for frames in firsts.read()])
    stills = replace(stills, subjects=firsts.subjects, scenarios=np.full(len(stills), "still"))
    return join([training, stills]), stills


def identify(name, training, probes):
    model = build(name)
    if hasattr(model, "predict"):
        return model.fit(training).predict(probes)
    training, stills = with_stills(training)
    return stills.subjects[model.fit(training).match(stills, probes).argmax(axis=1)]


def few(sets, n_subjects):
    return sets.take(np.isin(sets.subjects, np.unique(sets.subjects)[:n_subjects]))


def main():
    peers = {"msm-peer": ("SciPy", scipy_msm), "cdl-peer": ("pyRiemann", pyriemann_cdl)}
    parts = [*peers, "spams", *NAMES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--subjects", type=int, help="use only so many of the 47 subjects")
    args = parser.parse_args()
    data = [few(as_sets(sets), args.subjects) for sets in first_split("ytc_shaped")]
    warm_up = [few(sets, 2) for sets in data]  # imports, processes and compiled kernels
    print(", ".join(f"{len(sets)} clips of {sets.sizes.sum():,} frames" for sets in data))

    for part in (part for part in peers if part in args.only):
        name, (library, peer) = part.removesuffix("-peer"), peers[part]
        peer(*warm_up), identify(name, *warm_up)
        theirs, their_names = timed(lambda p=peer: p(*data))
        ours, names = timed(lambda n=name: identify(n, *data), 3)
        agreed = np.mean(names == their_names)
        print(f"{name}: {ours:.2f} s, with {library} {theirs:.2f} s; {agreed:.1%} of names agree")
        show("  speed-up", theirs / ours)

    limit = None
    if "spams" in args.only:
        frames = FEATURES.read(data[0])
        projected = frames @ eigh(frames.T @ frames)[1][:, -200:]
        limit, _ = timed(lambda: spams_training(projected))
        print(f"spams.trainDL, 10 epochs: {limit:.1f} s")
    for name in (name for name in NAMES if name in args.only):
        identify(name, *warm_up)
        seconds, _ = timed(lambda n=name: identify(n, *data))
        print(f"{name}: {seconds:.2f} s", flush=True)
        if limit:
            show("  against SPAMS", seconds / limit)


if __name__ == "__main__":
    main()

"""The accuracy of `SFDL()`, what each of its parts adds, enrolment, open sets and pairs.

python benchmarks/accuracy.py {training,ablation,others,enrolment,open-set,pairs,speed} [NAME...]

NAME picks workloads; for `pairs` it is a number of frames a set, for a smaller run.
Only `speed` is a timing and needs an idle machine.
"""

import argparse
from copy import copy

import numpy as np
from common import first_split, show, timed, workload_store, ytf_design
from sources import Public

from sfdl_dask import SDA, SFDL
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.views import some_frames, thinned
from sfdl_dask.decisions.pair_lists import balanced_threshold
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.evaluation.protocols.open_set import open_set
from sfdl_dask.evaluation.protocols.trials import Identification
from sfdl_dask.kernels.images import resize
from sfdl_dask.methods.features.memo import Memo, remembering
from sfdl_dask.methods.stages import resolve
from sfdl_dask.runtime.tasks import inline

WORKLOADS = "pie", "eth80", "lfw_sets"
ABLATIONS = {
    "W fixed (`joint=False`)": {"joint": False},
    "Eq. 7 in place of the margin (`objective=paper`)": {"objective": "paper"},
    "No whitening (`whitening=0`)": {"whitening": 0},
    "Half the filters, and no cells (`descriptor='texture'`)": {"descriptor": "texture"},
    "Pixels (`descriptor='pixels'`)": {"descriptor": "pixels"},
}


def trials(name):
    return Design.of(workload_store(name)).trials


def fitted(model, sets, known):
    """`fit`, sharing the stages in `known`."""
    return model.adopt(resolve(model.plan(sets), known), sets)


def wrong(model, probes):
    return model.predict(probes) != probes.subjects


def start_and_trained(trial):
    known = {}
    models = (fitted(SFDL(max_iter=n), trial.train, known) for n in (0, SFDL().max_iter))
    return np.array([wrong(model, trial.probes) for model in models])


def training(names):
    """Errors before and after training. The interval resamples each workload's subjects."""
    rng, draws, totals = np.random.default_rng(0), 0, 0
    for name in names or WORKLOADS:
        folds = trials(name)
        errors = np.hstack([start_and_trained(trial) for trial in folds])
        subject = np.unique(np.hstack([t.probes.subjects for t in folds]), return_inverse=True)[1]
        each = np.array([np.bincount(subject, row) for row in errors])
        drawn = each[:, rng.integers(each.shape[1], size=(10_000, each.shape[1]))].sum(axis=2)
        draws, totals = draws + drawn, totals + errors.sum(axis=1)
        print(
            f"{name}: {errors.sum(axis=1)} errors of {errors.shape[1]}, accuracy "
            f"{np.round(100 - 100 * errors.mean(axis=1), 2)}; 95% interval of the added errors "
            f"{np.percentile(drawn[1] - drawn[0], [2.5, 97.5])}"
        )
    fewer = 100 - 100 * draws[1] / np.maximum(draws[0], 1)
    show("% fewer errors than the start", 100 - 100 * totals[1] / totals[0])
    print("95% interval:", np.percentile(fewer, [2.5, 97.5]).round())


def ablation(names):
    for name in names or WORKLOADS:
        errors = {}
        for trial in trials(name):
            known, probes = {}, trial.probes
            model = fitted(SFDL(), trial.train, known)
            voted = model.classes_[model.signatures(probes).argmax(axis=1)]
            found = {"Default": wrong(model, probes), "Majority vote": voted != probes.subjects}
            for label, params in ABLATIONS.items():
                found[label] = wrong(fitted(SFDL(**params), trial.train, known), probes)
            for label, mistakes in found.items():
                errors.setdefault(label, []).append(mistakes.mean())
        for label, rates in errors.items():
            print(f"{name} | {label} | {100 - 100 * np.mean(rates):.1f}", flush=True)


def other_people():
    """LFW's people with six or seven photos, who played no part in the design: 2 + 2 against 2."""
    people = Public().people()
    albums = [album for size in (7, 6) for album in people if len(album) == size]
    pairs = [photos for album in albums for photos in np.split(album[:6], 3)]
    sets, place = as_sets(pairs, np.arange(len(pairs)) // 3), np.arange(len(pairs)) % 3
    return [Identification(sets.take(place != i), sets.take(place == i)) for i in range(3)]


def darkest(sets):
    return some_frames(sets, [frames.mean(axis=(1, 2)).argmin()[None] for frames in sets.read()])


def resized(side):
    return lambda sets: as_sets([resize(f, (side, side)) for f in sets.read()], sets.subjects)


def others(_):
    """Other people, light, sizes and set lengths, beside the paper's configuration."""
    pie, lfw = trials("pie")[::3], trials("lfw_sets")[::3]
    cases = {
        "Other LFW people": other_people(),
        "`ytc_shaped` (simulated)": trials("ytc_shaped"),
        "`pie`, each probe's darkest frame": [
            Identification(t.train, darkest(t.probes)) for t in pie
        ],
        "`pie`, one training pose": [t.validation(np.random.default_rng(0)) for t in pie],
        "`lfw_sets`, one frame a set": [t.with_each(lambda s: thinned(s, 1)) for t in lfw],
        **{f"`lfw_sets` at {n}×{n}": [t.with_each(resized(n)) for t in lfw] for n in (16, 32, 128)},
    }
    for label, folds in cases.items():
        errors = np.hstack([start_and_trained(trial) for trial in folds])
        paper = np.hstack([wrong(SFDL.paper().fit(t.train), t.probes) for t in folds])
        figures = (f"{100 - 100 * row.mean():.1f}" for row in (paper, *errors))
        print(f"| {label} | {len(paper)} |", " | ".join(figures), "|", flush=True)


def enrolment(names):
    """Each fifth of the people in turn is enrolled after training on the others."""
    for name in names or ("ytc_shaped", "lfw_sets", "pie"):
        trial = trials(name)[0]
        fifth = np.unique(trial.train.subjects, return_inverse=True)[1] % 5
        whole, late = 100 * SFDL().fit(trial.train).score(trial.probes), []
        for part in range(5):
            model = SFDL().fit(trial.train.take(fifth != part))
            late.append(100 * model.enroll(trial.train.take(fifth == part)).score(trial.probes))
        print(f"{name}: retrained {whole:.1f}, enrolled {np.mean(late):.1f} {np.round(late, 1)}")
        show(f"{name} points lost", whole - np.mean(late))


def open_sets(names):
    for name in names or ("pie", "lfw_sets", "lfw_s2v"):
        method, far = (SDA, 0.05) if name == "lfw_s2v" else (SFDL, 0.05)
        figures = []
        for fold, closed in enumerate(trials(name)[::2]):
            trial = open_set(closed, far, np.random.default_rng(fold))
            metrics = trial.test(method().fit(trial.train)).metrics
            figures.append([metrics["accuracy"], metrics["false_accept_rate"]])
        named, accepted = 100 * np.mean(figures, axis=0)
        print(f"| {method.__name__} | `{name}` | {100 * far:g} | {accepted:.1f} | {named:.1f} |")


def pairs(names):
    """One fold of the YTF protocol on simulated video: the default's score against Eq. 17."""
    trial = ytf_design().trial(0)
    if names:
        trial = trial.with_each(lambda sets: thinned(sets, int(names[0])))
    model = SFDL().fit(trial.train)
    default = 100 - 100 * trial.test(model).metrics["accuracy"]
    lists = (trial.calibration_sets, trial.calibration), (trial.test_sets, trial.pairs)
    known, tested = (
        model.signatures(sets)[own.sets].min(axis=1).sum(axis=1) for sets, own in lists
    )
    accepted = tested > balanced_threshold(known, trial.calibration.same)
    intersection = 100 * np.mean(accepted != trial.pairs.same)
    print(f"errors in %: default {default:.1f}, Eq. 17 on the default's votes {intersection:.1f}")
    show("% fewer errors than Eq. 17", 100 - 100 * default / intersection)


def speed(_):
    """On `ytc_shaped`, from the store, on local threads."""
    train, test = map(as_sets, first_split("ytc_shaped"))
    subject = np.unique(train.subjects, return_inverse=True)[1]
    seconds = {}
    for label, model in (("paper", SFDL.paper(n_atoms=35)), ("default", SFDL())):
        copy(model).fit(train.take(subject < 3)).predict(test.take([0]))  # loads the kernels
        seconds[label] = [timed(lambda m=model: m.fit(train), 3)[0]]
        seconds[label] += [timed(lambda m=model: m.predict(test), 3)[0]]
        print(label, "fit and predict:", np.round(seconds[label], 2), "s")
    show("fit, default / paper", seconds["default"][0] / seconds["paper"][0])
    show("fit and predict", sum(seconds["default"]) / sum(seconds["paper"]))
    for label, late in (("one person", subject == 4), ("a fifth of the people", subject % 5 == 4)):
        model, new = SFDL().fit(train.take(~late)), train.take(late)
        took = timed(lambda m=model, new=new: copy(m).enroll(new), 5)[0]
        show(f"retraining / enrolling {label} ({took:.2f} s)", seconds["default"][0] / took)


PARTS = {
    "training": training, "ablation": ablation, "others": others, "enrolment": enrolment,
    "open-set": open_sets, "pairs": pairs, "speed": speed,
}  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("names", nargs="*")
    args = parser.parse_args()
    if args.part in ("speed", "pairs"):
        PARTS[args.part](args.names)
    else:
        with inline(), remembering(Memo()):  # each set is described once for all its folds
            PARTS[args.part](args.names)

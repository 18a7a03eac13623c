"""The false accept rate obtained, and the detection rate, for a rate of 5% that is asked for.

    python benchmarks/thresholds.py [sfdl sda sfdl-sface sda-sface] [--data lfw|pie] [--draws N]

Each draw trains on 40 people in sets of 4 pictures. A cell shows the share of strangers who were
accepted and, after the slash, the share of known people who were accepted under the right name.

LFW's albums hold 20 photos at most, so its sets of 64 are 8 photos, each 8 times over. PIE's are 64
different frames. On LFW, probes and training people are the odd-numbered ones, since the thresholds
were designed on the even-numbered ones, which `--design` takes instead.
"""

import argparse
from collections import defaultdict
from copy import copy
from functools import partial

import numpy as np
from sources import Public

from sfdl_dask import SDA, SFDL, as_sets, identify, verify
from sfdl_dask.decisions.calibration import set_thresholds
from sfdl_dask.methods.features.memo import Memo, remembering

METHODS = {
    "sfdl": SFDL,
    "sda": SDA,
    "sfdl-sface": partial(SFDL, descriptor="sface"),
    "sda-sface": partial(SDA, descriptor="sface"),
}
LENGTHS = (1, 4, 16, 64)
SIDES = [(1, 1), (4, 1), (16, 1), (64, 1), (4, 4), (1, 16), (16, 4), (16, 16), (64, 64)]
GALLERIES = (1, 10, 40, 200, 1000)
PROBES = 60  # people of each kind, known and strange


class Albums:
    """Sets of any length. A probe takes an album's last pictures, and a gallery its first."""

    def __init__(self, albums):
        rng = np.random.default_rng([0, 0])  # one order for all draws, which then share embeddings
        self.albums = [album[rng.permutation(len(album))] for album in albums]
        self.sizes = np.array([len(album) for album in albums])

    def pictures(self, length):
        return 8 if length > self.sizes.max() else length

    def having(self, people, *lengths):
        return people[self.sizes[people] >= sum(map(self.pictures, lengths))]

    def one(self, person, length, last):
        album, count = self.albums[person], self.pictures(length)
        return (album[-count:] if last else album[:count]).repeat(length // count, axis=0)

    def sets(self, people, length, last):
        return as_sets([self.one(person, length, last) for person in people], people)


def tally(counts, found, people, known):
    for one, person in zip(found, people, strict=True):
        if person in known:
            counts += [0, 0, bool(one.accepted) and one.subject == person, 1, 0]
        else:
            counts += [bool(one.accepted), 1, 0, 0, 0]
        counts[4] += one.accepted is None


def test_names(table, row, model, albums, strangers, used):
    for length in LENGTHS:
        known = albums.having(model.classes_, length, used)[:PROBES]
        people = np.append(albums.having(strangers, length)[: 3 * PROBES], known)
        found = identify(model, albums.sets(people, length, True))
        tally(table[row, length], found, people, known)


def test_galleries(table, model, albums, strangers, others, rng):
    for probe, enrolled in SIDES:
        for size in GALLERIES:
            pool = albums.having(strangers, probe)[:PROBES]
            for _ in range(max(1, 8 // size)):
                known = rng.permutation(albums.having(pool, probe, enrolled))
                known = known[: min(size, len(pool) // 3)]
                spare = albums.having(np.append(others, np.setdiff1d(strangers, pool)), enrolled)
                listed = np.append(known, rng.permutation(spare))[:size]
                if len(listed) == size:
                    gallery = albums.sets(listed, enrolled, False)
                    found = identify(model, albums.sets(pool, probe, True), gallery=gallery)
                    tally(table[f"gallery of {size}", (probe, enrolled)], found, pool, known)


def test_pairs(table, model, albums, strangers):
    for probe, enrolled in SIDES:
        first, second = (albums.having(strangers, n)[:PROBES] for n in (probe, enrolled))
        sets = [*albums.sets(first, probe, True), *albums.sets(second, enrolled, False)]
        pairs = np.argwhere(np.ones((len(first), len(second))))
        accepted = verify(model, sets, np.add(pairs, [0, len(first)])).accepted
        undecided, accepted = np.ma.getmaskarray(accepted), np.ma.filled(accepted, False)
        different = first[pairs[:, 0]] != second[pairs[:, 1]]
        same = ~different & np.isin(first[pairs[:, 0]], albums.having(first, probe, enrolled))
        parts = (accepted & different, different, accepted & same, same, undecided)
        table["verify", (probe, enrolled)] += np.sum(parts, axis=1)


def one_draw(table, name, pictures, seed, options):
    rng = np.random.default_rng([seed, options.design])
    albums, everyone = Albums(pictures), rng.permutation(len(pictures))
    ours = everyone[everyone % 2 != options.design] if options.data == "lfw" else everyone
    train = albums.having(ours, 9)[: options.people]
    strangers, others = ours[~np.isin(ours, train)], np.setdiff1d(everyone, ours)
    arrays = [albums.albums[person][start : start + 4] for person in train for start in (0, 4)]
    kinds = ["still" if name.startswith("sda") else "video", "video"] * len(train)
    sets = as_sets(arrays, np.repeat(train, 2), kinds)
    model, names = METHODS[name]().fit(sets), name.startswith("sfdl")
    set_thresholds(model, sets, far=options.far, pair_far=options.far if names else None, seed=seed)
    test_galleries(table, model, albums, strangers, others, rng)
    if names:
        test_pairs(table, model, albums, strangers)
        test_names(table, "identify", model, albums, strangers, 8)
    if names and model.calibration_.open_set.lasting:
        new = albums.having(others if len(others) else strangers[:10], 5)[: options.people]
        more = copy(model).enroll(albums.sets(new, 4, False)).forget(train[0])
        test_names(table, "after enroll", more, albums, np.setdiff1d(strangers, new), 8)


def rates(counts):
    return 100 * counts[[0, 2]] / np.where(counts[[1, 3]], counts[[1, 3]], np.nan)


def cell(wrong, right):
    return "" if np.isnan(wrong) else f"{wrong:.1f} / {right:.0f}".replace("nan", "–")


def show(table):
    for heading, lengths in (("Probe", LENGTHS), ("Probe, other side", SIDES)):
        if uses := dict.fromkeys(use for use, length in table if length in lengths):
            found = np.array([[rates(table[use, length]) for use in uses] for length in lengths])
            means = np.ma.masked_invalid(found).mean(axis=0).filled(np.nan)
            print(f"\n| {heading} | " + " | ".join(uses) + " |\n|---|" + "---:|" * len(uses))
            for label, row in zip([*lengths, "mean"], [*found, means], strict=True):
                print(f"| {str(label).strip('()')} | " + " | ".join(cell(*c) for c in row) + " |")
    total = np.sum([counts for (row, _), counts in table.items() if row != "verify"], axis=0)
    print(f"\nNo decision for {total[4] / (total[1] + total[3]):.1%} of the probes.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["sfdl"])
    parser.add_argument("--data", choices=["lfw", "pie"], default="lfw")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--people", type=int, default=40)
    parser.add_argument("--far", type=float, default=0.05)
    parser.add_argument("--design", action="store_true")
    options = parser.parse_args()
    if options.data == "lfw":
        pictures = Public().people()
    else:
        pictures = np.split(np.concatenate(Public().sets("pie")[0]), 67)
    for name in options.methods:
        table = defaultdict(partial(np.zeros, 5, int))
        for seed in range(options.draws):
            with remembering(Memo()):
                one_draw(table, name, pictures, seed, options)
        print(f"\n{name} on {options.data}, {options.draws} draw(s)")
        show(table)


if __name__ == "__main__":
    main()

"""The false accept rate obtained, and the detection rate, for a rate of 5% that is asked for.

    python benchmarks/thresholds.py [sfdl sda sfdl-sface sda-sface] [--data lfw|pie] [--draws N]
    python benchmarks/thresholds.py --shared | --stock

Each draw trains on 40 people in sets of 4 pictures. A cell shows the share of strangers who were
accepted and, after the slash, the share of known people who were accepted under the right name.

LFW's albums hold 20 photos at most, so its sets of 64 are 8 photos, each 8 times over. PIE's are 64
different frames. On LFW, probes and training people are the odd-numbered ones, since the thresholds
were designed on the even-numbered ones, which `--design` takes instead.

With `--shared`, both sides have a simulated change that training lacked, or come from another data
set. A third figure is then the share of known people who got no decision.

`--stock` asks for no rate: it enrols one photo of each person, as `enroll --new` does.
"""

import argparse
import io
from collections import defaultdict
from copy import copy
from functools import partial

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage
from sources import Public

from sfdl_dask import SDA, SFDL, as_sets, identify, verify
from sfdl_dask.baselines import Cosine
from sfdl_dask.decisions.calibration import set_thresholds
from sfdl_dask.kernels.images import resize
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

SHARED_USES = [
    (None, 1),
    (None, 4),
    (5, 4),
    (20, 1),
    (20, 4),
    (40, 4),
]  # a gallery's size, and both lengths


def moved(frame, zoom=1, degrees=0, shift=(0, 0)):
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    matrix, centre = np.array([[cosine, -sine], [sine, cosine]]) / zoom, np.full(2, 31.5)
    return ndimage.affine_transform(frame, matrix, centre - matrix @ centre + shift, mode="reflect")


def jpeg(frame, quality):
    Image.fromarray(frame.astype(np.uint8)).save(file := io.BytesIO(), "jpeg", quality=quality)
    return np.array(Image.open(file))


def denoised(frame):
    return np.array(Image.fromarray(frame.astype(np.uint8)).filter(ImageFilter.MedianFilter(3)))


DOWN, ACROSS = np.indices((64, 64)) / 31.5 - 1
# Each changes a frame of 64×64. Only those before "stretch" were looked at in the design.
CHANGES = {
    "none": lambda frame: frame,
    "zoom 1.1": partial(moved, zoom=1.1),
    "zoom 1.25": partial(moved, zoom=1.25),
    "blur 0.7": partial(ndimage.gaussian_filter, sigma=0.7),
    "blur 1.2": partial(ndimage.gaussian_filter, sigma=1.2),
    "shift": partial(moved, shift=(3, 2)),
    "noise": lambda frame: np.random.default_rng(int(frame.sum())).normal(frame, 5),
    "side light": lambda frame: frame * (0.9 + 0.3 * ACROSS),
    "rotation": partial(moved, degrees=10),
    "JPEG 15": partial(jpeg, quality=15),
    "half resolution": lambda frame: resize(resize(frame[None], (32, 32)), (64, 64))[0],
    "motion blur": partial(ndimage.uniform_filter1d, size=5, axis=1),
    "denoising": denoised,
    "16 levels": lambda frame: frame // 16 * 16 + 8,
    "interlacing": lambda frame: np.where(np.arange(64)[:, None] % 2, np.roll(frame, 2, 1), frame),
    "vignette": lambda frame: frame * (1 - 0.3 * (DOWN**2 + ACROSS**2)),
    "dark glasses": lambda frame: (
        frame * np.where(np.hypot(DOWN + 0.45, abs(ACROSS) - 0.42) < 0.25, 0.4, 1)
    ),
    "sharpening": lambda frame: 2.2 * frame - 1.2 * ndimage.gaussian_filter(frame, 1),
    "wide lens": lambda frame: ndimage.map_coordinates(
        frame,
        31.5 + 31.5 * np.array([DOWN, ACROSS]) * (0.85 + 0.15 * (DOWN**2 + ACROSS**2)),
        mode="reflect",
    ),
    "overexposure": lambda frame: 1.7 * frame,
    "darkness": lambda frame: np.random.default_rng(int(frame.sum())).poisson(2 * frame) / 4,
    "dead pixels": lambda frame: np.where(
        np.random.default_rng(0).random((64, 64)) < 0.01, 255, frame
    ),
    "caption": lambda frame: np.where(
        (DOWN > 0.7) & (np.sin(25 * ACROSS + 9 * DOWN) > 0.3), 230, frame
    ),
    "fence": lambda frame: np.where(np.arange(64) % 21 == 5, 60, frame),
    "reflection": lambda frame: 0.75 * frame + 50 * (np.sin(4 * DOWN + 3 * ACROSS) > 0),
    "double image": lambda frame: 0.6 * frame + 0.4 * np.roll(frame, (2, 3), (0, 1)),
    "stretch": lambda frame: resize(frame[None, :, 5:-5], (64, 64))[0],
    "blocks": lambda frame: frame[::2, ::2].repeat(2, axis=0).repeat(2, axis=1),
    "light from below": lambda frame: frame * (0.85 + 0.45 * DOWN),
    "flare": lambda frame: frame + 110 * np.exp(-3 * ((DOWN + 0.6) ** 2 + (ACROSS - 0.5) ** 2)),
    "black border": lambda frame: np.pad(resize(frame[None], (56, 56))[0], 4),
    "ripples": lambda frame: ndimage.map_coordinates(
        frame, 31.5 * np.array([DOWN + 1, ACROSS + 1 + 0.04 * np.sin(9 * DOWN)]), mode="reflect"
    ),
    "equalising": lambda frame: np.searchsorted(np.sort(frame, None), frame) / 16,
    "cap": lambda frame: np.where(DOWN + 0.25 * ACROSS**2 < -0.65, 0.15 * frame + 20, frame),
}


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


def changed_albums(albums, rng):
    """Albums of 8 frames under each change, and then as other cameras saw other people."""
    for name, change in CHANGES.items():
        frames = [[change(frame.astype(np.float32)) for frame in album[:8]] for album in albums]
        yield name, np.rint(frames).clip(0, 255).astype(np.uint8)
    for name in ("pie", "chokepoint"):
        sets, labels = Public().sets(name)
        own = [
            np.concatenate([sets[i] for i in np.flatnonzero(labels == one)])
            for one in np.unique(labels)
        ]
        yield name, np.array([rng.permutation(frames)[:8] for frames in own])


def test_shared(table, model, albums, unchanged, rng):
    """In the gallery of 40, only 5 people have the change. The rest are `unchanged`."""
    for name, changed in changed_albums(albums, rng):
        people = np.arange(len(changed))
        for size, length in SHARED_USES:
            first, last = list(changed[:, :length]), list(changed[:, -length:])
            if size is None and model.calibration_.verification:
                pairs = np.argwhere(np.ones((len(people), len(people))))
                accepted = verify(model, first + last, np.add(pairs, [0, len(people)])).accepted
                same, undecided = pairs[:, 0] == pairs[:, 1], np.ma.getmaskarray(accepted)
                accepted = np.ma.filled(accepted, False)
                parts = (accepted & ~same, ~same, accepted & same, same, undecided & same)
                table[name, f"verify, {length}"] += np.sum(parts, axis=1)
            elif size and 1.5 * (count := 5 if size == 40 else size) < len(people):
                counts, rest = (
                    table[name, f"gallery of {size}, {length}"],
                    unchanged[: size - count],
                )
                for known in people[: len(people) // count * count].reshape(-1, count)[:4]:
                    labels = [*known, *range(-len(rest), 0)]
                    gallery = as_sets([first[i] for i in known] + rest, labels)
                    found = identify(model, last, gallery=gallery)
                    tally(counts, found, people, known)
                    counts[4] -= sum(found[i].accepted is None for i in np.setdiff1d(people, known))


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
    if options.shared:
        own = [albums.albums[i] for i in albums.having(strangers, 8)[:PROBES]]
        test_shared(
            table, model, own, list(albums.sets(albums.having(others, 4)[:40], 4, False)), rng
        )
        return
    test_galleries(table, model, albums, strangers, others, rng)
    if names:
        test_pairs(table, model, albums, strangers)
        test_names(table, "identify", model, albums, strangers, 8)
    if names and model.calibration_.open_set.lasting:
        new = albums.having(others if len(others) else strangers[:10], 5)[: options.people]
        more = copy(model).enroll(albums.sets(new, 4, False)).forget(train[0])
        test_names(table, "after enroll", more, albums, np.setdiff1d(strangers, new), 8)


def show_stock(albums):
    everyone = np.arange(len(albums.sizes))
    strangers = albums.having(everyone[1::2], 4)[:300]
    others = np.setdiff1d(everyone, strangers)
    print("| People | One photo | Four photos |\n|---:|---:|---:|")
    for count in (30, 100, 300, 1000):
        model, row = Cosine(descriptor="sface").fit(albums.sets(others[:count], 1, False)), []
        for length in (1, 4):
            known, counts = albums.having(others[:count], length, 1)[:200], np.zeros(5, int)
            people = np.append(strangers, known)
            tally(counts, identify(model, albums.sets(people, length, True)), people, known)
            row.append(cell(*rates(counts)))
        print(f"| {count:,} | " + " | ".join(row) + " |")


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


def show_shared(table):
    names, uses = (dict.fromkeys(key[i] for key in table) for i in (0, 1))
    print("\n| Both sides have | " + " | ".join(uses) + " |\n|---|" + "---:|" * len(uses))
    for name in names:
        row = [table[name, use] for use in uses]
        cells = (f"{cell(*rates(c))} / {100 * c[4] / c[3]:.0f}" if c[3] else "" for c in row)
        print(f"| {name} | " + " | ".join(cells) + " |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["sfdl"])
    parser.add_argument("--data", choices=["lfw", "pie"], default="lfw")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--people", type=int, default=40)
    parser.add_argument("--far", type=float, default=0.05)
    parser.add_argument("--design", action="store_true")
    parser.add_argument("--shared", action="store_true")
    parser.add_argument("--stock", action="store_true")
    options = parser.parse_args()
    if options.stock:
        return show_stock(Albums(Public().people()))
    if options.shared and options.data != "lfw":
        parser.error("--shared trains on LFW.")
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
        (show_shared if options.shared else show)(table)


if __name__ == "__main__":
    main()

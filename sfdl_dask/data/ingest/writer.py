"""From clips to a committed store, and what an append keeps of the old one."""

from dataclasses import replace

import numpy as np

from sfdl_dask.data.experiment import Experiment, Pairs, Split
from sfdl_dask.data.files import as_name
from sfdl_dask.data.ingest.batches import in_batches, store_batch
from sfdl_dask.data.ingest.clips import Found
from sfdl_dask.data.ingest.index import Index
from sfdl_dask.data.published import PUBLISHED
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.data.store.contents import Draft, Store, commit, forget_descriptors
from sfdl_dask.errors import InputError

_COUNTS = "The store holds"


def _stored_pairs(pairs: Pairs, subject: dict[str, str]) -> Pairs:
    """The pairs whose two sets are stored, with labels. `subject` is that of each stored set."""
    pairs = pairs.in_full(list(subject))
    kept = np.isin(pairs.first, list(subject)) & np.isin(pairs.second, list(subject))
    first, second = pairs.first[kept], pairs.second[kept]
    if pairs.same is not None:
        return Pairs(first, second, pairs.same[kept], pairs.fold[kept])
    a, b = ([subject[name] for name in side] for side in (first, second))
    if "" in a + b:
        raise InputError("The pair list has no column 'same', and some of its sets no subject.")
    return Pairs(first, second, np.array(a) == np.array(b), pairs.fold[kept])


def _merged_splits(old: Experiment, new: Experiment, index: Index) -> dict[str, Split]:
    """`new`'s masks are over the clips. A set that a split has placed stays where it is."""
    rows, n_sets = np.array(index.rows), len(index.sets)
    splits = {
        name: Split(*(np.pad(mask, (0, n_sets - len(mask))) for mask in split))
        for name, split in old.splits.items()
    }
    for name, split in new.splits.items():
        merged = splits.setdefault(name, Split(*np.zeros((2, n_sets), bool)))
        placed = merged.train | merged.test
        for mask, chosen in zip(merged, split, strict=True):
            mask[rows[chosen & (rows >= 0) & ~placed[rows]]] = True
    return splits


def _merged(old: Experiment, new: Experiment, index: Index) -> Experiment:
    """One experiment over the stored sets, from the old store's and the new clips'."""
    subject = {entry["set"]: entry["subject"] for entry in index.sets}
    departures, pair_lists = old.departures + new.departures, dict(old.pair_lists)
    for name, listed in new.pair_lists.items():
        if len(pairs := _stored_pairs(listed, subject)):
            pair_lists[name] = pairs
        elif not new.protocol:  # a part of a data set may lack all its pairs
            listed.positions(np.array(list(subject)))  # raises, with a name from each side
        departures += listed.departures
        if absent := len(listed) - len(pairs):
            departures.append(
                f"{absent} of the {len(listed)} pairs of {name} name sets that the source lacks, "
                "and are left out."
            )
    described = old if old.protocol else new
    if described.protocol:
        departures = [d for d in departures if not d.startswith(_COUNTS)]  # an append changes them
        whole, subjects = PUBLISHED[described.protocol], len(set(subject.values()))
        if (subjects, len(subject)) != (whole.subjects, whole.sets):
            departures.append(
                f"{_COUNTS} {len(subject)} sets of {subjects} subjects; the published experiment "
                f"has {whole.sets} of {whole.subjects}."
            )
    return replace(
        described,
        departures=list(dict.fromkeys(departures)),
        splits=_merged_splits(old, new, index),
        pair_lists=pair_lists,
    )


def write_store(
    url: str,
    found: Found,
    recipe: Recipe,
    *,
    old: Store | None = None,
    replaces: str | None = None,
    skip_bad: bool = False,
) -> Store:
    """Store the clips after those of `old`. `replaces` is the index now at `url`, if any."""
    index, draft = Index(old), Draft.begin(url, replaces)
    for clips, receipt in in_batches(found.clips, recipe, store_batch, draft, skip_bad):
        index.add(clips, receipt)
    if max(index.rows, default=-1) < 0:
        causes = [f" {e['path']}: {e['reason']}." for e in index.skipped[:3]]
        raise InputError(f"No set could be stored.{''.join(causes)}")

    new = found.experiment(index.subjects)
    experiment = _merged(old.experiment if old else Experiment(), new, index)
    this_ingest = {
        "layout": found.layout,
        "recipe": recipe.saved(),
        "sets": len(index.sets) - index.n_old,
        "already_stored": sum(0 <= row < index.n_old for row in index.rows),
        "frames_without_face": dict(index.without_face),
        "sets_without_face": index.faceless,
        "other_people": dict(index.other_people),
        "ignored": len(found.ignored),
        "first_ignored": list(map(as_name, found.ignored[:100])),
    }
    keeps_recipe = old and (old.record["recipe"]["crop"] == "detect" or recipe.crop != "detect")
    sources = {entry["source"] for entry in index.sets[index.n_old :]}
    still_skipped = [e for e in old.record["skipped"] if e["path"] not in sources] if old else []
    record = experiment.attributes() | {
        "recipe": old.record["recipe"] if old and keeps_recipe else recipe.saved(),
        "parts": index.parts,
        "skipped": list({entry["path"]: entry for entry in still_skipped + index.skipped}.values()),
        "ingests": [*(old.record["ingests"] if old else ()), this_ingest],
    }
    if replaces and not old:
        forget_descriptors(url)
    return commit(url, record, index.arrays() | experiment.arrays(), replaces=replaces)

"""Every method on every split of the five accuracy workloads, as a Markdown table.

python benchmarks/comparison.py RESULTS [--methods NAME...] [--workloads NAME...] [--table]
                                        [--equal] [--folds N]

Finished cells stay in the folder RESULTS, so the same command resumes. `--table` runs nothing.
With `--equal`, the baselines get the descriptor of our default for the workload (SFDL's on image
sets, SDA's on stills) in place of pixels. Give that its own folder.
"""

import argparse
from pathlib import Path

from common import workload_store

from sfdl_dask import open_results, sweep
from sfdl_dask.evaluation.results.summary import summarize
from sfdl_dask.methods.registry import METHODS

IMAGE_SETS = ("pie", "eth80", "lfw_sets")
STILL_TO_VIDEO = ("chokepoint", "lfw_s2v")
NEED_STILLS = ("sda", "cdef", "palo-lda")
BOTH_PRESETS = ("sfdl", "sda")
OUR_DESCRIPTORS = dict.fromkeys(IMAGE_SETS, "rich-texture")
OUR_DESCRIPTORS |= dict.fromkeys(STILL_TO_VIDEO, "mirrored-lpq+mirrored-gabor")


def entries(name, descriptor=None):
    found = [{"name": name, "label": name}]
    if descriptor:
        return [found[0] | {"set": {"descriptor": descriptor}}]
    if name in BOTH_PRESETS:
        found.append({"name": name, "label": f"{name} (paper)", "preset": "paper"})
    if name == "sfdl":
        found.append(found[-1] | {"label": "sfdl (paper), untrained", "set": {"max_iter": 0}})
    return found


def run(results, methods, workloads, equal, folds):
    for workload in workloads:
        able = [name for name in methods if workload in STILL_TO_VIDEO or name not in NEED_STILLS]
        if able:
            descriptor = OUR_DESCRIPTORS[workload] if equal else None
            config = {"method": [entry for name in able for entry in entries(name, descriptor)]}
            config |= {"folds": range(folds)} if folds else {}
            sweep(config, results, stores=[workload_store(workload)])


def cell(row):
    if row is None:
        return "–"
    if row["failed"] or row["missing"]:
        return f"{row['failed']} failed, {row['missing']} missing"
    return f"{100 * row['mean']:.1f}" + (f" ± {100 * row['std']:.1f}" if row["done"] > 1 else "")


def print_table(results):
    """Rank-1 accuracy in %: mean ± standard deviation over the splits."""
    rows = summarize(open_results(results))
    found = {(row["method"], Path(row["store"]).stem.rsplit("-", 1)[0]): row for row in rows}
    workloads = IMAGE_SETS + STILL_TO_VIDEO
    print("| Method |", " | ".join(f"`{name}`" for name in workloads), "|")
    print("|---|" + "---:|" * len(workloads))
    for label in (entry["label"] for name in METHODS for entry in entries(name)):
        print(f"| {label} |", " | ".join(cell(found.get((label, w))) for w in workloads), "|")
    for row in rows:
        for error in row["errors"]:
            print(f"{row['method']} on {row['store']}: {error}")


def main():
    workloads = IMAGE_SETS + STILL_TO_VIDEO
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--table", action="store_true")
    parser.add_argument("--equal", action="store_true")
    parser.add_argument("--folds", type=int, help="only the first N splits, for a quick look")
    args = parser.parse_args()
    if not args.table:
        run(args.results, args.methods, args.workloads, args.equal, args.folds)
    print_table(args.results)


if __name__ == "__main__":
    main()

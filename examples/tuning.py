"""Let a tuner choose SFDL's parameters on validation data, and then test its choice once.

This tuner is SciPy's. Optuna would call the same `validated`:

    study = optuna.create_study(direction="maximize")
    study.optimize(lambda t: validated(sets, t.suggest_float("whitening", 0.1, 100, log=True)), 20)
"""

from tempfile import TemporaryDirectory

from scipy.optimize import minimize_scalar

from sfdl_dask import SFDL, evaluate, simulate

FOLD = 0  # tune and test on one fold: another fold's training sets hold this one's test sets


def model(whitening):
    return SFDL(n_components=64, whitening=whitening)


def validated(sets, whitening):
    """The accuracy on a part of the fold's training sets. No test set is read."""
    return evaluate(model(whitening), sets, fold=FOLD, role="validation").accuracy.item()


with TemporaryDirectory() as folder:
    sets = simulate(f"{folder}/faces.zarr", subjects=8, clips=8, frames=6)
    found = minimize_scalar(
        lambda power: -validated(sets, 10**power), bounds=(-1, 2), options={"maxiter": 4}
    )
    tested = evaluate(model(10**found.x), sets, fold=FOLD).accuracy.item()
print(f"whitening={10**found.x:.2g}: {tested:.0%} on test, {-found.fun:.0%} on validation")

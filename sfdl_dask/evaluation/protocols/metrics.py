"""Figures from scores. Higher scores mean closer."""

import numpy as np

FALSE_ACCEPT_RATES = (0.1, 0.01, 0.001)


def ranks(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The place, from 1, of column `truth[i]` in row i. Ties fall as in `argmax`."""
    own = scores[np.arange(len(scores)), truth][:, None]
    earlier = np.arange(scores.shape[1]) < truth[:, None]
    return 1 + np.count_nonzero((scores > own) | ((scores == own) & earlier), axis=1)


def margin(scores: np.ndarray, truth: np.ndarray) -> float:
    """How far column `truth[i]` leads the others of row i, in that row's deviations, on average.

    Each lead is squashed to between -1 and 1, so that the close calls decide.
    """
    scores = np.clip(scores, -1e100, 1e100)
    is_own = np.arange(scores.shape[1]) == truth[:, None]
    lead = scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)
    return float(np.tanh(lead / np.maximum(scores.std(axis=1), 1e-100)).mean())


def cmc(ranks: np.ndarray, n_ranks: int) -> np.ndarray:
    """The share of probes whose subject is among the first 1, 2, ... `n_ranks`.

    Padding (NaN) and strangers (rank 0) are left out.
    """
    known = np.sort(ranks[ranks > 0])
    return np.searchsorted(known, np.arange(1, n_ranks + 1), side="right") / len(known)


def roc(same: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true accept rates at every threshold."""
    from sklearn.metrics import roc_curve

    far, tar, _ = roc_curve(same, scores, drop_intermediate=False)
    return far, tar


def roc_figures(same: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """AUC, EER, and TAR at each false accept rate that the pairs are enough to measure."""
    if same.all() or not same.any():
        return {}
    far, tar = roc(same, scores)
    figures = {
        "auc": float(np.trapezoid(tar, far)),
        "eer": float(np.interp(1, far + tar, far)),  # where FAR = 1 - TAR
    }
    for rate in FALSE_ACCEPT_RATES:
        if rate * np.count_nonzero(~same) >= 1:
            figures[f"tar_at_far_{rate}"] = float(tar[far <= rate].max())
    return figures

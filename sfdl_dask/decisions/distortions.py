"""Simulated ways in which another camera, crop or room changes all its pictures alike."""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

Random = np.random.Generator


def distorted(levels: np.ndarray, number: int) -> np.ndarray:
    """Square frames of levels from 0 up, under the one or two changes that `number` decides."""
    rng, levels = np.random.default_rng(number), levels / max(1, levels.max() / 255)
    for kind in sorted({number % len(_KINDS), int(rng.integers(_COMMON))}):
        levels = np.clip(_KINDS[kind](levels, rng), 0, 255)
    return levels


def _places(side: int) -> np.ndarray:
    return np.indices((side, side)) / (side - 1) - 0.5


def _field(rng: Random, side: int, spread: float | np.ndarray) -> np.ndarray:
    """Smooth over this share of the side, with a mean square of 1."""
    field = gaussian_filter(rng.normal(size=(side, side)), spread * side)
    return np.asarray(field / np.sqrt(np.mean(field**2)))


def _warped(levels: np.ndarray, rng: Random) -> np.ndarray:
    """Zoomed, bent as by a lens, and moved by a polynomial that also shifts, turns and shears."""
    side = levels.shape[1]
    places = _places(side)
    radii = (places**2).sum(axis=0)  # squared
    terms = [
        np.full_like(radii, 0.5),
        *places,
        *2 * places**2,
        2 * places.prod(axis=0),
        *3 * places * radii,
    ]
    places = places * (rng.normal(1, 0.12) + rng.normal(0, 0.3) * (radii - 0.15))
    places += np.tensordot(rng.normal(0, 0.06, (2, len(terms))), terms, 1)
    places += [0.015 * _field(rng, side, 0.2) for _ in range(2)]
    pixels = (places + 0.5) * (side - 1)
    return np.array([map_coordinates(frame, pixels, order=2, mode="reflect") for frame in levels])


def _filtered(levels: np.ndarray, rng: Random) -> np.ndarray:
    """Blurred or sharpened."""
    blurred = gaussian_filter(levels, (0, *rng.uniform(0, 0.03 * levels.shape[1], 2)))
    return np.asarray(levels + rng.choice([1, 1, 0.7, -1]) * (blurred - levels))


def _noisy(levels: np.ndarray, rng: Random) -> np.ndarray:
    grain = rng.exponential(0.012 * levels.shape[1], 2)
    noise = gaussian_filter(rng.normal(size=levels.shape), (0, *grain))
    return np.asarray(levels + noise * rng.uniform(0.05, 0.25) * levels.std() / noise.std())


def _lit(levels: np.ndarray, rng: Random) -> np.ndarray:
    """With another tone curve, and soft or hard shadows."""
    field = _field(rng, levels.shape[1], 0.5 / rng.uniform(1, 5, 2))
    light = rng.uniform(0.15, 0.5) * (np.tanh(rng.choice([1, 1, 5]) * _mirrored(field, rng)) - 0.7)
    return np.asarray(255 * (levels / 255) ** rng.lognormal(0, 0.3) * np.exp(light))


def _covered(levels: np.ndarray, rng: Random) -> np.ndarray:
    """With an oval or a box, or all around it, hidden or dimmed."""
    offsets = _places(levels.shape[1]) - rng.uniform(-0.4, 0.4, (2, 1, 1)) * rng.random() ** 0.5
    far = np.linalg.norm(offsets / rng.uniform(0.08, 0.5, (2, 1, 1)), rng.choice([2, 8]), axis=0)
    inside = _mirrored(np.clip(0.5 + (1 - far) * np.exp(rng.uniform(0, 3)), 0, 1), rng)
    cover = rng.uniform(0, 220) if rng.integers(2) else rng.uniform(0.2, 0.6) * levels
    return np.asarray(levels + (cover - levels) * (inside if rng.integers(4) else 1 - inside))


def _mirrored(field: np.ndarray, rng: Random) -> np.ndarray:
    """Half the time, symmetric, as lenses and what people wear are."""
    return np.maximum(field, field[:, ::-1]) if rng.integers(2) else field


def _patterned(levels: np.ndarray, rng: Random) -> np.ndarray:
    """With the same stains or stripes, soft or hard, in every frame."""
    if rng.integers(2):
        pattern = _field(rng, levels.shape[1], np.exp(rng.uniform(-5, 0, 2)))
    else:
        pace = np.exp(rng.uniform(1.5, 4) + 1j * rng.uniform(0, np.pi))
        down, across = _places(levels.shape[1])
        pattern = np.sin(pace.real * down + pace.imag * across + rng.uniform(0, 2 * np.pi))
    pattern = np.tanh(rng.choice([0.3, 10]) * (pattern - pattern.mean()) / pattern.std())
    return np.asarray(levels + pattern * rng.uniform(0.1, 0.5) * levels.std() / pattern.std())


_KINDS, _COMMON = (_warped, _filtered, _noisy, _lit, _covered, _patterned), 4

"""Magnitudes of 40 Gabor wavelets (5 scales, 8 orientations), as matrix products.

    ψ(z) = k²/σ² · exp(−k²|z|²/2σ²) · (exp(i·k·(x cos θ + y sin θ)) − c)

with k = k_max/√2ˢ and θ = π·o/8, cut to 31×31; c makes the cut kernel sum to zero. Each term is a
column filter times a row filter, and θ and π − θ share theirs, so a scale takes 9 column passes
and 17 row passes. Only the sampled positions are computed.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sfdl_dask.kernels.jit import kernel

SCALES, ORIENTATIONS, RADIUS = 5, 8, 15
FILTERS = SCALES * ORIENTATIONS
_CHUNK_PIXELS = 16_000  # sampled rows × width × frames: the passes' outputs stay in cache


class _Bank(NamedTuple):
    columns: np.ndarray  # (scale × 9, 31): the envelope, then cosine and sine of θ = π/8 … π/2
    level: np.ndarray  # (scale, 3 × samples, width): row filters of θ = 0, then the envelope
    oblique: np.ndarray  # (scale, 3, 1, 2 × samples, width): row filters of θ = π/8 … 3π/8
    offsets: np.ndarray  # (scale, 5): c of θ = 0 … π/2


def sample_positions(length: int, stride: int) -> np.ndarray:
    """Every `stride`-th pixel, centred on the frame."""
    return np.arange((length - 1) % stride // 2, length, stride)


@lru_cache(maxsize=16)
def _bank(width: int, stride: int, k_max: float, sigma: float) -> _Bank:
    taps = np.arange(-RADIUS, RADIUS + 1)
    k = (k_max / np.sqrt(2) ** np.arange(SCALES))[:, None, None]
    envelope = k / sigma * np.exp(-0.5 * (k * taps / sigma) ** 2)
    envelope[envelope < 1e-9] = 0  # subnormal products are slow
    phase = k * np.sin(np.pi * np.arange(5) / ORIENTATIONS)[:, None] * taps
    waves = np.stack([envelope * np.cos(phase), envelope * np.sin(phase)], axis=2)
    gain = waves[:, :, 0].sum(axis=-1) / envelope.sum(axis=-1)

    mirrored = np.pad(np.eye(width), ((RADIUS, RADIUS), (0, 0)), mode="reflect")
    windows = sliding_window_view(mirrored, len(taps), axis=0)[sample_positions(width, stride)]
    rows = np.einsum("sapt,xwt->sapxw", waves[:, ::-1], windows)  # cos θ = sin(π/2 − θ)
    bank = (
        np.concatenate([envelope, waves[:, 1:].reshape(SCALES, 8, -1)], axis=1).reshape(45, -1),
        np.concatenate([rows[:, 0, 0], rows[:, 0, 1], rows[:, 4, 0]], axis=1),
        rows[:, 1:4].reshape(SCALES, 3, 1, -1, width),
        gain * gain[:, ::-1],
    )
    return _Bank(*(np.ascontiguousarray(part, np.float32) for part in bank))


@lru_cache(maxsize=16)
def _region_weights(samples: int, regions: int) -> np.ndarray:
    """(regions, samples): averages over equal regions, which split the samples on their borders."""
    edges = np.linspace(0, samples, regions + 1)[:, None]
    covered = np.clip(edges - np.arange(samples), 0, 1)
    return (np.diff(covered, axis=0) * regions / samples).astype(np.float32)


@kernel
def _modulus(
    level: np.ndarray, oblique: np.ndarray, upright: np.ndarray, c: np.ndarray, out: np.ndarray
) -> None:
    """One scale's eight magnitudes from its 17 separable responses."""
    blurred = level[2]
    for o, (cosine, sine) in ((0, (level[0], level[1])), (4, (upright[0], upright[1]))):
        offset, target = c[o], out[o]
        for i in range(len(blurred)):
            real = cosine[i] - offset * blurred[i]
            target[i] = np.sqrt(real * real + sine[i] * sine[i])
    for o in range(1, 4):
        cc, cs, sc, ss = oblique[o - 1, 0], oblique[o - 1, 1], oblique[o - 1, 2], oblique[o - 1, 3]
        for sign, target in ((np.float32(1), out[o]), (np.float32(-1), out[ORIENTATIONS - o])):
            offset = c[o]
            for i in range(len(blurred)):
                real = cc[i] - sign * ss[i] - offset * blurred[i]
                imaginary = sc[i] + sign * cs[i]
                target[i] = np.sqrt(real * real + imaginary * imaginary)


def _magnitudes(frames: np.ndarray, stride: int, bank: _Bank) -> np.ndarray:
    """Shaped (filter, x, y, frame)."""
    count, height, width = frames.shape
    ys = sample_positions(height, stride)
    mirrored = np.pad(np.arange(height), RADIUS, mode="reflect")
    lines = frames.transpose(1, 0, 2)[mirrored].astype(np.float32, order="C")
    lines -= frames.mean(axis=(1, 2), dtype=np.float32)[:, None]  # brightness only adds rounding
    windows = sliding_window_view(lines.reshape(len(lines), -1), 2 * RADIUS + 1, axis=0)
    columns = np.empty((len(bank.columns), len(ys), count * width), np.float32)
    np.matmul(bank.columns, windows[ys[0] :: stride].swapaxes(1, 2), out=columns.swapaxes(0, 1))

    samples = bank.level.shape[1] // 3
    out = np.empty((SCALES, ORIENTATIONS, samples * len(ys) * count), np.float32)
    for scale, passed in enumerate(columns.reshape(SCALES, 9, -1, width).swapaxes(2, 3)):
        level = bank.level[scale] @ passed[0]
        oblique = bank.oblique[scale] @ passed[1:7].reshape(3, 2, width, -1)
        upright = bank.level[scale, 2 * samples :] @ passed[7:]
        responses = level.reshape(3, -1), oblique.reshape(3, 4, -1), upright.reshape(2, -1)
        _modulus(*responses, bank.offsets[scale], out[scale])
    return out.reshape(FILTERS, samples, len(ys), count)


def gabor_chunks(
    frames: np.ndarray, stride: int, k_max: float, sigma: float
) -> Iterator[tuple[slice, np.ndarray]]:
    """A few frames at a time: their place, and their magnitudes as (filter, x, y, frame)."""
    count, height, width = frames.shape
    step = max(1, _CHUNK_PIXELS // (len(sample_positions(height, stride)) * width))
    for start in range(0, count, step):
        chunk = slice(start, start + step)
        yield chunk, _magnitudes(frames[chunk], stride, _bank(width, stride, k_max, sigma))


def pooled(found: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A chunk's sums over regions, with the weights (regions, samples) of each direction."""
    across = columns @ found.reshape(FILTERS, found.shape[1], -1)
    return rows @ across.reshape(FILTERS, len(columns), *found.shape[2:])


def gabor_magnitudes(
    frames: np.ndarray,
    *,
    stride: int = 4,
    grid: tuple[int, int] | None = None,
    k_max: float = 1.0,
    sigma: float = 2.0,
) -> np.ndarray:
    """|frame ∗ ψ| at every `stride`-th pixel, as float32 (frame, scale × orientation, y, x).

    With `grid` (rows, columns), the samples are averaged over that many equal regions. Frames are
    mirrored at their borders. The defaults are those of the SDA paper.
    """
    count, height, width = frames.shape
    rows, columns = (len(sample_positions(side, stride)) for side in (height, width))
    out = np.empty((count, FILTERS, *(grid or (rows, columns))), np.float32)
    for chunk, found in gabor_chunks(frames, stride, k_max, sigma):
        if grid:
            found = pooled(found, *map(_region_weights, (rows, columns), grid))
        out[chunk] = found.transpose(3, 0, 2, 1)
    return out

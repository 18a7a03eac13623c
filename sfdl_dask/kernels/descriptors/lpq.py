"""Local phase quantisation (Ojansivu and Heikkilä): window 7, frequency 1/7, correlation 0.9."""

from functools import cache

import numpy as np

from sfdl_dask.kernels.jit import kernel

WINDOW, CORRELATION, BINS = 7, 0.9, 256
_RADIUS = WINDOW // 2
_ANGLES = 2 * np.pi * np.arange(1, _RADIUS + 1) / WINDOW
_C1, _C2, _C3 = np.cos(_ANGLES).astype(np.float32)
_S1, _S2, _S3 = np.sin(_ANGLES).astype(np.float32)
_ROUNDING = 1e-5  # of the frame's range: a smaller response has no sign, as in a flat region


@cache
def decorrelation() -> np.ndarray:
    """(8, 8): rotates the real and imaginary parts at (a, 0), (0, a), (a, a), (a, −a)."""
    y, x = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1].reshape(2, -1)
    waves = np.exp(-2j * np.pi * np.array([x, y, x + y, x - y]) / WINDOW)
    filters = np.stack([waves.real, waves.imag], axis=1).reshape(8, -1)
    pixels = CORRELATION ** np.hypot(x[:, None] - x, y[:, None] - y)
    # Symmetry repeats eigenvalues. Parting them, and fixing the signs, gives every LAPACK the same
    # vectors, so that a saved model means the same on every machine.
    filters *= 1 + 1e-6 * np.arange(7, -1, -1)[:, None]
    rotation = np.linalg.eigh(filters @ pixels @ filters.T)[1].T[::-1]
    return (rotation * np.sign(rotation @ 0.5 ** np.arange(8))[:, None]).astype(np.float32)


@kernel
def _seven_taps(line: np.ndarray, step: int, out: np.ndarray, length: int) -> None:
    """The box, cosine and sine sums of seven values that lie `step` apart."""
    a, b, c, d = line, line[step:], line[2 * step :], line[3 * step :]
    e, f, g = line[4 * step :], line[5 * step :], line[6 * step :]
    box, cosine, sine = out[0], out[1], out[2]
    for i in range(length):
        box[i] = d[i] + (e[i] + c[i]) + (f[i] + b[i]) + (g[i] + a[i])
    for i in range(length):
        cosine[i] = d[i] + _C1 * (e[i] + c[i]) + _C2 * (f[i] + b[i]) + _C3 * (g[i] + a[i])
    for i in range(length):
        sine[i] = _S1 * (e[i] - c[i]) + _S2 * (f[i] - b[i]) + _S3 * (g[i] - a[i])


@kernel
def _quantise(
    sums: np.ndarray, rotation: np.ndarray, floor: np.float32, length: int, codes: np.ndarray
) -> None:
    """`sums[p, q]` is column filter p (box, cosine, sine) followed by row filter q."""
    bc, bs, cb, sb = sums[0, 1], sums[0, 2], sums[1, 0], sums[2, 0]
    cc, cs, sc, ss = sums[1, 1], sums[1, 2], sums[2, 1], sums[2, 2]
    codes[:] = 0
    for bit in range(8):
        r = rotation[bit]
        w0, w1, w2, w3 = r[0], -r[1], r[2], -r[3]
        w4, w5, w6, w7 = r[4] + r[6], -r[5] - r[7], r[7] - r[5], r[6] - r[4]
        value = np.int32(1 << bit)
        for i in range(length):
            response = w0 * bc[i] + w1 * bs[i] + w2 * cb[i] + w3 * sb[i]
            response += w4 * cc[i] + w5 * cs[i] + w6 * sc[i] + w7 * ss[i]
            codes[i] |= value if response > floor else np.int32(0)


@kernel
def _codes(padded: np.ndarray, rotation: np.ndarray, floors: np.ndarray, out: np.ndarray) -> None:
    height, width = out.shape[1:]
    pitch = width + WINDOW - 1
    band = max(1, 640 // pitch)  # rows at a time, as one long line that stays in the first cache
    columns = np.empty((3, band * pitch), np.float32)
    sums = np.empty((3, 3, band * pitch), np.float32)
    codes = np.empty(band * pitch, np.int32)
    for frame in range(len(out)):
        for top in range(0, height, band):
            rows = min(band, height - top)
            _seven_taps(padded[frame, top * pitch :], pitch, columns, rows * pitch)
            length = rows * pitch - WINDOW + 1
            for p in range(3):
                _seven_taps(columns[p], 1, sums[p], length)
            _quantise(sums, rotation, floors[frame], length, codes)
            for y in range(rows):
                source, target = codes[y * pitch :], out[frame, top + y]
                for x in range(width):
                    target[x] = source[x]


def lpq_codes(frames: np.ndarray) -> np.ndarray:
    """Each pixel's eight signs, as uint8 of the frames' shape. Borders are mirrored."""
    codes = np.empty(frames.shape, np.uint8)
    margins = (0, 0), (_RADIUS, _RADIUS), (_RADIUS, _RADIUS)
    for start in range(0, len(frames), 32):
        chunk = np.pad(frames[start : start + 32], margins, mode="reflect")
        padded = chunk.reshape(len(chunk), -1).astype(np.float32)
        padded -= padded.min(axis=1, keepdims=True)
        floors = np.float32(_ROUNDING) * padded.max(axis=1)
        _codes(padded, decorrelation(), floors, codes[start : start + 32])
    return codes


@kernel
def _count(codes: np.ndarray, counts: np.ndarray) -> None:
    height, width = codes.shape[1:]
    rows, columns = counts.shape[1:3]
    edges = -(-np.arange(columns + 1) * width // columns)
    for frame in range(len(codes)):
        for y in range(height):
            for column in range(columns):
                histogram = counts[frame, y * rows // height, column]
                for code in codes[frame, y, edges[column] : edges[column + 1]]:
                    histogram[code] += 1


def lpq_histograms(frames: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """How often each code occurs in each block of `grid`, as float32 (frame, row, column, 256)."""
    counts = np.zeros((len(frames), *grid, BINS), np.int32)
    _count(lpq_codes(frames), counts)
    return counts.astype(np.float32)


@kernel
def _weigh(codes: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    regions, xs = np.nonzero(columns)
    bands, ys = np.nonzero(rows)
    shares = np.array([columns[regions[i], xs[i]] for i in range(len(xs))])
    # Neighbours often have one code, and a bin's additions wait for each other: so they lie apart.
    order = np.argsort(np.arange(len(xs)) % 16)
    firsts, places = (regions[order] * BINS).astype(np.uint32), xs[order].astype(np.uint32)
    shares = shares[order]
    for frame in range(len(codes)):
        for j in range(len(ys)):
            weight, line = rows[bands[j], ys[j]], codes[frame, ys[j]]
            target = out[frame, bands[j]].ravel()
            for i in range(len(places)):
                target[firsts[i] + line[places[i]]] += weight * shares[i]


def weighted_lpq_histograms(
    frames: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Histograms in which pixel (y, x) adds `rows[i, y] * columns[j, x]` to block (i, j)."""
    out = np.zeros((len(frames), len(rows), len(columns), BINS), np.float32)
    seen = np.flatnonzero(columns.any(axis=0))[-1] + 1 + _RADIUS
    _weigh(lpq_codes(frames[:, :, :seen]), rows, columns, out)
    return out

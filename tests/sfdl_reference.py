"""SFDL written straight from the equations: dense, float64, sequential and slow."""

from dataclasses import dataclass

import numpy as np


def affinity(frames, labels, same, other):
    """S: the nearest frames of the same and of other subjects, made symmetric."""
    distances = ((frames[:, None] - frames[None]) ** 2).sum(axis=2)
    signs = np.zeros_like(distances)
    for i, row in enumerate(distances):
        order = [j for j in np.argsort(row, kind="stable") if j != i]
        for j in [j for j in order if labels[j] == labels[i]][:same]:
            signs[i, j] = signs[j, i] = 1
        for j in [j for j in order if labels[j] != labels[i]][:other]:
            signs[i, j] = signs[j, i] = -1
    return signs


def laplacian(signs):
    degrees = np.abs(signs).sum(axis=1)
    return (np.diag(degrees) - signs) / degrees.mean()


@dataclass
class Reference:
    X: np.ndarray
    L: np.ndarray
    own: np.ndarray  # (frames, atoms): true where the atom is of the frame's class
    eta1: float
    eta2: float
    lambda1: float
    lambda2: float

    def smooth(self, W, D, A):
        Y = self.X @ W.T
        fit = ((Y - A @ D) ** 2).sum() + self.own.any() * ((Y - (A * self.own) @ D) ** 2).sum()
        features = ((Y @ W - self.X) ** 2).sum() + self.eta2 * np.log(np.cosh(Y)).sum()
        return fit + self.lambda1 * features + self.lambda2 * np.trace(A.T @ self.L @ A)

    def objective(self, W, D, A):
        return self.smooth(W, D, A) + self.eta1 * np.abs(A).sum()

    def code_gradient(self, W, D, A):
        Y = self.X @ W.T
        fit = (A @ D - Y) @ D.T + self.own * (((A * self.own) @ D - Y) @ D.T)
        return 2 * fit + 2 * self.lambda2 * self.L @ A

    def codes(self, W, D):
        """Eq. 9, by exact minimisation over one entry after another."""
        Y, A = self.X @ W.T, np.zeros(self.own.shape)
        for _ in range(2000):
            before = A.copy()
            for i, j in np.ndindex(A.shape):
                slope = (A[i] @ D - Y[i]) @ D[j] + self.lambda2 * self.L[i] @ A[:, j]
                curvature = D[j] @ D[j] + self.lambda2 * self.L[i, i]
                if self.own[i, j]:
                    slope += ((A[i] * self.own[i]) @ D - Y[i]) @ D[j]
                    curvature += D[j] @ D[j]
                free = A[i, j] - slope / curvature
                A[i, j] = np.sign(free) * max(abs(free) - self.eta1 / 2 / curvature, 0)
            if np.abs(A - before).max() < 1e-8:
                return A
        raise AssertionError("the reference did not converge")


def finite_differences(function, point, step=1e-6):
    gradient = np.zeros_like(point)
    for index in np.ndindex(point.shape):
        move = np.zeros_like(point)
        move[index] = step
        gradient[index] = (function(point + move) - function(point - move)) / (2 * step)
    return gradient

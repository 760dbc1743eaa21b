"""The three small models of the embedded screen, each fitted by gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

RANK = 32
SHARPNESS = 15.0
ADAPTER_PENALTY = 0.02
# How much another catalogue's tool counts as a rival, beside one of the request's own catalogue.
STRANGER = 0.03


def rounded(values: Floats) -> Any:
    return values.astype(np.float64).round(3).tolist()


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True))


def descend(start: Floats, gradient: Callable[[Floats], Floats], steps: int, rate: float) -> Floats:
    """Adam, slowing to a stop."""
    point, mean, square = start.astype(np.float32), np.zeros_like(start), np.zeros_like(start)
    for step in range(1, steps + 1):
        slope = gradient(point)
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        pace = rate * (1 + np.cos(np.pi * step / steps)) / 2
        point -= pace * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return point


def choice_slope(scores: Floats, counted: Floats | Mask, right: Mask) -> Floats:
    """The gradient of -ln(the chance that a softmax picks a right tool), by the scores."""
    odds = np.exp(scores - scores.max(1, keepdims=True)) * counted
    return np.asarray(odds / odds.sum(1, keepdims=True) - odds * right / (odds * right).sum(1, keepdims=True))


@dataclass
class Adapter:
    down: Floats
    up: Floats

    def moved(self, vectors: Floats) -> Floats:
        return vectors + vectors @ self.down.T @ self.up

    def apply(self, vectors: Floats) -> Floats:
        moved = self.moved(vectors)
        return np.asarray(moved / np.linalg.norm(moved, axis=1, keepdims=True))

    def slope(self, vectors: Floats, by_output: Floats) -> Floats:
        moved = self.moved(vectors)
        length = np.linalg.norm(moved, axis=1, keepdims=True)
        by_moved = (by_output - moved * (by_output * moved).sum(1, keepdims=True) / length**2) / length
        return np.stack([(by_moved @ self.up.T).T @ vectors, (vectors @ self.down.T).T @ by_moved])

    def as_json(self) -> dict[str, Any]:
        return {"down": rounded(self.down), "up": rounded(self.up)}


def fit_adapters(
    requests: Floats, gists: Floats, tools: Indices, offered: Mask, right: Mask
) -> tuple[Adapter, Adapter]:
    """One for requests and one for tools, after which a request's cosine with its tool is the highest."""
    used, columns = np.unique(tools[offered], return_inverse=True)
    gists, rows = gists[used], offered.nonzero()[0]
    counted = np.full((len(requests), len(used)), STRANGER, np.float32)
    wanted = np.zeros(counted.shape, bool)
    counted[rows, columns], wanted[rows, columns] = 1, right[offered]

    def gradient(point: Floats) -> Floats:
        one, other = Adapter(*point[0]), Adapter(*point[1])
        asked, described = one.apply(requests), other.apply(gists)
        slope = choice_slope(SHARPNESS * asked @ described.T, counted, wanted) * (SHARPNESS / len(requests))
        slopes = [one.slope(requests, slope @ described), other.slope(gists, slope.T @ asked)]
        return np.stack(slopes) + ADAPTER_PENALTY * point

    start = np.zeros((2, 2, RANK, gists.shape[1]))
    start[:, 0] = np.random.default_rng(0).normal(0, 0.05, start[:, 0].shape)
    point = descend(start, gradient, 80, 0.01).round(3)
    return Adapter(*point[0]), Adapter(*point[1])


def fit_ranking(signals: Floats, offered: Mask, right: Mask, weights: Floats) -> Floats:
    """What each signal adds to a tool's score."""
    kept = right.any(1) & (weights > 0)
    signals, offered, right, weights = signals[kept], offered[kept], right[kept], weights[kept] / weights[kept].sum()

    def gradient(point: Floats) -> Floats:
        slope = choice_slope(signals @ point, offered, right) * weights[:, None]
        return np.asarray(slope.ravel() @ signals.reshape(-1, len(point)) + 1e-3 * point)

    return descend(np.zeros(signals.shape[2]), gradient, 300, 0.3).round(3)


def fit_classes(
    numbers: Floats, text: Floats, classes: Indices, weights: Floats, penalties: tuple[float, float]
) -> tuple[Floats, Floats]:
    """A three-way logistic regression: its bias and weights for the numbers, and its weights for the text."""
    mean, spread = numbers.mean(0), numbers.std(0) + 1e-9
    inputs = np.hstack([np.ones((len(numbers), 1), np.float32), (numbers - mean) / spread, text])
    penalty = np.repeat([0, *penalties], [1, numbers.shape[1], text.shape[1]])[:, None]
    wanted, shares = np.eye(3, dtype=np.float32)[classes], (weights / weights.sum())[:, None]

    def gradient(point: Floats) -> Floats:
        return np.asarray(inputs.T @ ((softmax(inputs @ point) - wanted) * shares) + penalty * point)

    on_numbers, on_text = np.split(descend(np.zeros((inputs.shape[1], 3)), gradient, 300, 0.05), [1 + len(mean)])
    on_numbers[1:] /= spread[:, None]
    on_numbers[0] -= mean @ on_numbers[1:]
    return on_numbers, on_text

"""Scores of scene decisions, and what they are worth to suppression."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def utterance_scene(probabilities: np.ndarray, scenes: Sequence[str]) -> str:
    """The most likely scene over (scenes, hops). Silence counts only if there is nothing else."""
    mean = probabilities.mean(-1)
    if "silence" in scenes and (probabilities.argmax(0) != scenes.index("silence")).any():
        mean[scenes.index("silence")] = 0
    return scenes[int(mean.argmax())]


def confusion(decided: ArrayLike, truth: ArrayLike, classes: int) -> np.ndarray:
    """P[i, j], the probability of deciding i when the truth is j. Columns sum to 1."""
    counts = np.zeros((classes, classes))
    np.add.at(counts, (np.asarray(decided), np.asarray(truth)), 1)
    return counts / counts.sum(0).clip(1)


def expected_quality(confusions: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """For each true class j, the sum of P[i, j] times Q[i, j]: its score with i's settings."""
    return (confusions * quality).sum(0)


def suppression_advantage(quality: ArrayLike, unprocessed: ArrayLike) -> tuple[np.ndarray, float]:
    """The gain over no suppression in each class, and overall with the classes equally likely."""
    by_class = np.asarray(quality) - np.asarray(unprocessed)
    return by_class, float(by_class.mean())

"""Fitting each kind of scorer to (rows, size) features with a class number for each row."""

import functools

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from torch import Tensor, nn

from ..errors import InputError
from ..scene.gmm import GMM
from ..scene.scorer import Scorer
from ..scene.svm import SVM

SEARCH_ROWS, SVM_ROWS = 2000, 12000  # An SVM's cost grows with the square of its rows.


def fit_scorer(scorer: Scorer, x: Tensor, y: Tensor, seed: int = 0) -> None:
    fewest = int(torch.bincount(y, minlength=scorer.classes).min())
    if fewest < max(5, getattr(scorer, "components", 0)):
        raise InputError(
            f"a class has only {fewest} frames with sound; give it more audio or scenes"
        )
    scorer.centre.copy_(x.mean(0))
    scorer.spread.copy_(x.std(0).clamp_min(1e-3))
    fit_standardised(scorer, scorer.standardise(x), y, seed)


def descend(
    scorer: Scorer, x: Tensor, y: Tensor, seed: int, steps: int, lr: float, decay: float
) -> None:
    """Cross-entropy by Adam, which suits any scorer with gradients."""
    generator = torch.Generator().manual_seed(seed)
    optimiser = torch.optim.AdamW(scorer.parameters(), weight_decay=decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, lr, total_steps=steps)
    with torch.enable_grad():
        for rows in torch.randint(len(x), (steps, 256), generator=generator):
            optimiser.zero_grad()
            nn.functional.cross_entropy(scorer.score(x[rows]), y[rows]).backward()
            optimiser.step()
            schedule.step()


@functools.singledispatch
def fit_standardised(scorer: Scorer, x: Tensor, y: Tensor, seed: int) -> None:
    descend(scorer, x, y, seed, min(6000, max(1000, len(x))), 0.02, 0.15)


@torch.no_grad()
def maximise(gmm: GMM, number: int, x: Tensor, shares: Tensor) -> None:
    """EM's M step for one class. ``shares`` is each row's responsibility of each component."""
    x, shares = x.double(), shares.double()
    counts = shares.sum(0) + 1e-10
    means = shares.T @ x / counts[:, None]
    gmm.log_weights[number], gmm.means[number] = (counts / counts.sum()).log(), means
    if gmm.covariance == "diagonal":
        variances = shares.T @ (x * x) / counts[:, None] - means * means
        gmm.whitening[number] = (variances + gmm.ridge).rsqrt()
        return
    centred = (x - mean for mean in means)
    scatter = torch.stack([(c.T * share) @ c for c, share in zip(centred, shares.T, strict=True)])
    tied = gmm.covariance == "tied"
    covariances = (
        scatter.sum(0, keepdim=True) / counts.sum() if tied else scatter / counts[:, None, None]
    )
    covariances = covariances + gmm.ridge * torch.eye(gmm.size, device=x.device)
    gmm.whitening[number] = torch.linalg.inv(torch.linalg.cholesky(covariances)).mT


@torch.no_grad()
def expect(gmm: GMM, number: int, x: Tensor) -> tuple[Tensor, float]:
    """EM's E step for one class: the responsibilities, and the mean log-likelihood."""
    joint = torch.cat([gmm.joint(rows, slice(number, number + 1))[:, 0] for rows in x.split(4096)])
    return joint.softmax(1), float(joint.logsumexp(1).mean())


@fit_standardised.register
def _(scorer: GMM, x: Tensor, y: Tensor, seed: int) -> None:
    for number in range(scorer.classes):
        rows = x[y == number]
        clusters = KMeans(scorer.components, n_init=1, random_state=seed).fit_predict(rows.cpu())
        shares, before = torch.eye(scorer.components)[clusters].to(x.device), -np.inf
        for _ in range(100):
            maximise(scorer, number, rows, shares)
            shares, likelihood = expect(scorer, number, rows)
            if likelihood - before < 2e-3:
                break
            before = likelihood
    if scorer.refine_steps:
        descend(scorer, x, y, seed, scorer.refine_steps, 1e-3, 0.0)


def copy_svm(fitted: OneVsRestClassifier, svm: SVM, x: Tensor) -> None:
    """Takes over machines that were fitted to the rows ``x``."""
    coefficients, intercepts = torch.zeros(len(x), svm.classes), torch.zeros(svm.classes)
    # Two classes share one machine, which speaks for the second.
    for number, machine in enumerate(fitted.estimators_, svm.classes == 2):
        coefficients[machine.support_, number] = torch.from_numpy(machine.dual_coef_[0]).float()
        intercepts[number] = machine.intercept_[0]
    used = coefficients.any(1)
    svm.set_support(x[used], coefficients[used])
    svm.intercepts.data.copy_(intercepts)
    svm.gamma.data.fill_(fitted.estimators_[0].gamma)


@fit_standardised.register
def _(scorer: SVM, x: Tensor, y: Tensor, seed: int) -> None:
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(seed))[:SVM_ROWS]
    x, y = x.cpu()[order], y.cpu()[order]
    grid = {
        "estimator__C": [2, 10, 50],
        "estimator__gamma": [g / scorer.size for g in (0.1, 0.3, 1)],
    }
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    search = GridSearchCV(OneVsRestClassifier(SVC()), grid, cv=folds, refit=False)
    search.fit(x[:SEARCH_ROWS].numpy(), y[:SEARCH_ROWS].numpy())
    fitted = OneVsRestClassifier(SVC()).set_params(**search.best_params_).fit(x.numpy(), y.numpy())
    copy_svm(fitted, scorer, x)

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs
from sklearn.mixture import GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC

import cienv_torch as ci
from cienv_torch.scene.mlp import MLP
from cienv_torch.scene.svm import SVM
from cienv_torch.training.fitting import copy_svm, expect, fit_scorer, maximise


def blobs(classes=3):
    x, y = make_blobs(600, 5, centers=classes, cluster_std=3, random_state=0)
    return torch.tensor(x).float() / 5, torch.tensor(y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("covariance", "theirs"), [("diagonal", "diag"), ("tied", "tied"), ("full", "full")]
)
def test_em_equals_scikit_learn(covariance, theirs):
    x, _ = blobs()
    gmm = ci.GMM(5, 1, 3, covariance).double()
    gmm.means.data[0] = x[:3]
    precisions = {"diag": np.ones((3, 5)), "tied": np.eye(5), "full": np.stack([np.eye(5)] * 3)}[
        theirs
    ]
    reference = GaussianMixture(
        3, covariance_type=theirs, max_iter=8, tol=0, reg_covar=gmm.ridge,
        weights_init=[1 / 3] * 3, means_init=x[:3].numpy(), precisions_init=precisions,
    ).fit(x.double())  # fmt: skip
    for _ in range(8):
        maximise(gmm, 0, x, expect(gmm, 0, x.double())[0])
    np.testing.assert_allclose(gmm.means[0].detach(), reference.means_, atol=1e-6)
    np.testing.assert_allclose(
        gmm.score(x.double())[:, 0].detach(), reference.score_samples(x.double()), atol=1e-5
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_svm_predicts_as_scikit_learn(classes):
    x, y = blobs(classes)
    fitted, svm = OneVsRestClassifier(SVC(gamma=0.4, C=3)).fit(x[:400], y[:400]), SVM(5, classes)
    copy_svm(fitted, svm, x[:400])
    scores = svm(x.T[None])[0][0].T.detach()
    np.testing.assert_allclose(
        scores[:, 1] if classes == 2 else scores, fitted.decision_function(x), atol=1e-3
    )
    assert scores.argmax(1).tolist() == fitted.predict(x).tolist()


@pytest.mark.parametrize("make", [ci.GMM, SVM, MLP])
def test_every_scorer_learns_and_reloads(make):
    (x, y), scorer, fresh = blobs(), make(5, 3), make(5, 3)
    fit_scorer(scorer, x[:400] * 100 + 7, y[:400])
    fresh.load_state_dict(scorer.state_dict())
    assert (fresh((x[400:] * 100 + 7).T[None])[0][0].argmax(0) == y[400:]).float().mean() > 0.85

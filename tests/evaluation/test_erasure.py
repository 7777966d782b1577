"""The erasers' guarantees, and the tests of right and wrong answers against scipy."""

import numpy as np
import pytest
import torch
from scipy.stats import binomtest, fisher_exact

from orthoray.evaluation.erasure import LayerMoments
from orthoray.evaluation.proportions import association, mcnemar_test, wilson_interval

WIDTH = 24
AXES = torch.linalg.qr(torch.randn(WIDTH, WIDTH, generator=torch.manual_seed(0))).Q
STATES = (torch.randn(500, WIDTH) * torch.logspace(1, -1, WIDTH)) @ AXES.T + 3
BASIS = torch.eye(WIDTH)[:, :5]
each_method = pytest.mark.parametrize("method", ["regression", "orthogonal"])


@each_method
def test_only_regression_leaves_nothing_that_predicts_the_subspace(method):
    eraser = LayerMoments.of(STATES.split(64)).eraser(BASIS, method)
    left = eraser(STATES)
    covariances = torch.cat([STATES @ BASIS, left], 1).T.cov()[:5, 5:]
    assert (left @ BASIS).std(0).max() < 1e-4
    assert (covariances.abs().max() < 1e-3) == (method == "regression")
    lost = float(1 - left.var(0).sum() / STATES.var(0).sum())
    assert eraser.variance_share == pytest.approx(lost, rel=1e-3)


@each_method
@pytest.mark.parametrize("axes", [slice(0, 5), slice(3, 8), slice(19, 24)], ids=str)
def test_the_matched_control_takes_as_much_variance(method, axes):
    erasers = LayerMoments.of([STATES]).erasers(AXES[:, axes], method)
    left = [erasers[name][0](STATES).var(0).sum() for name in ("probe", "variance_matched")]
    lost = STATES.var(0).sum() - torch.stack(left)
    assert float(lost[1]) == pytest.approx(float(lost[0]), rel=0.05)


@each_method
@pytest.mark.parametrize("dims", [0, 5, WIDTH])
def test_fewer_states_than_dimensions_still_erase_the_subspace(method, dims):
    basis = AXES[:, :dims]
    for draws in LayerMoments.of([STATES[:3]]).erasers(basis, method).values():
        left = draws[0](STATES)
        assert left.isfinite().all()
        torch.testing.assert_close(
            left @ draws[0].basis, (left[:1] @ draws[0].basis).expand(500, -1), atol=1e-2, rtol=0
        )
        assert dims or torch.equal(left, STATES)


@pytest.mark.parametrize("seed", range(5))
def test_the_statistics_are_scipys(seed):
    first, second = np.random.default_rng(seed).random((2, 40)) < [[0.7], [0.4]]
    counts = [[((first == a) & (second == b)).sum() for b in (1, 0)] for a in (1, 0)]
    assert association([(first, second)]).p == pytest.approx(fisher_exact(counts).pvalue)
    test = mcnemar_test(first, second)
    assert test.p == binomtest(counts[0][1], counts[0][1] + counts[1][0]).pvalue
    assert test.ci_low < test.difference == pytest.approx(first.mean() - second.mean())
    expected = binomtest(first.sum(), 40).proportion_ci(method="wilson")
    assert wilson_interval(first.mean(), 40) == pytest.approx(tuple(expected))


def test_groups_that_are_hard_for_both_give_no_association():
    grid = np.indices((10, 10)).reshape(2, -1)
    easy, hard = (tuple(grid < share) for share in (9, 2))
    pooled = tuple(np.concatenate(both) for both in zip(easy, hard, strict=True))
    assert association([pooled]).p < 0.001
    assert association([easy, hard]) == pytest.approx((0, 1))

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from sklearn.metrics import roc_curve

from qfr_torch import InputError, metrics
from qfr_torch.metrics.distribution import Distribution

tied_scores = st.lists(st.integers(0, 8).map(lambda n: n / 4), min_size=1, max_size=25)
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def brute_force(genuine, impostor):
    """(threshold, false matches, false non-matches) at every threshold."""
    return [
        (t, sum(s >= t for s in impostor), sum(s < t for s in genuine))
        for t in [*sorted({*genuine, *impostor}), float("inf")]
    ]


@pytest.mark.parametrize(
    ("genuine", "impostor", "expected"),
    [([0.3, 0.6, 0.9], [0.1, 0.2, 0.4, 0.7], 7 / 24), ([0.5] * 3, [0.5] * 4, 0.5), ([30, 40], [20, 25], 0)],
)
@pytest.mark.parametrize("form", [list, np.array, torch.tensor])
def test_the_eer_follows_the_convention(genuine, impostor, expected, form):
    assert metrics.eer(form(genuine), form(impostor)) == pytest.approx(expected)


def test_the_fnmr_is_at_the_lowest_threshold_that_meets_the_target():
    assert metrics.fnmr_at_fmr([7.5, 8.5, 9.5, 10.5], range(10), 0.17) == 0.25


def test_an_unsupported_rate_is_refused_with_the_count_that_it_needs():
    with pytest.raises(InputError, match="needs 1,000 impostor pairs, and there are 999"):
        metrics.fnmr_at_fmr([1.0], np.zeros(999), 1e-3)


def test_nan_is_left_out_and_an_empty_class_is_refused():
    assert metrics.eer([0.3, np.nan, 0.6, 0.9], [0.1, 0.2, np.nan, 0.4, 0.7]) == pytest.approx(7 / 24)
    with pytest.raises(InputError, match="no genuine scores"):
        metrics.eer([np.nan], [0.1])


@quick
@given(tied_scores, tied_scores)
def test_the_eer_and_its_threshold_equal_brute_force_under_ties(genuine, impostor):
    points = brute_force(genuine, impostor)
    _, fm, fnm = min(reversed(points), key=lambda p: abs(p[1] * len(genuine) - p[2] * len(impostor)))
    rates = fm / len(impostor), fnm / len(genuine)
    assert metrics.eer(genuine, impostor) == pytest.approx(sum(rates) / 2)
    assert metrics.error_rates(genuine, impostor, metrics.eer_threshold(genuine, impostor)) == pytest.approx(rates)


@quick
@given(tied_scores, tied_scores.filter(lambda scores: len(scores) >= 5), st.floats(0.2, 0.99))
def test_the_fnmr_equals_brute_force_under_ties(genuine, impostor, fmr):
    expected = min(fnm for _, fm, fnm in brute_force(genuine, impostor) if fm <= fmr * len(impostor) + 1e-11)
    assert metrics.fnmr_at_fmr(genuine, impostor, fmr) == expected / len(genuine)


@quick
@given(tied_scores, tied_scores)
def test_counted_scores_give_the_same_figures_as_listed_ones(genuine, impostor):
    counted = Distribution(*np.unique(impostor, return_counts=True))
    for figure in (metrics.eer, metrics.cllr, metrics.min_cllr, metrics.eer_threshold):
        assert figure(genuine, counted) == pytest.approx(figure(genuine, impostor))


@pytest.mark.parametrize("decimals", [1, 7])
def test_the_roc_and_the_costs_equal_their_peers(decimals):
    rng = np.random.default_rng(0)
    genuine, impostor = rng.normal(2, 2, 700).round(decimals), rng.normal(-2, 1.5, 9000).round(decimals)
    fpr, tpr, _ = roc_curve(np.arange(9700) < 700, np.r_[genuine, impostor], drop_intermediate=False)
    curve = metrics.roc(genuine, impostor)
    np.testing.assert_allclose([curve.fmr[::-1], 1 - curve.fnmr[::-1]], [fpr, tpr], atol=1e-12)
    _, cllr, min_cllr = tarnon_2_eer_cllr_mincllr(genuine, impostor)
    assert (metrics.cllr(genuine, impostor), metrics.min_cllr(genuine, impostor)) == pytest.approx((cllr, min_cllr))


@pytest.mark.parametrize(
    ("gap", "decimals", "count"), [(2, 7, 10**6), (2, 0, 5000), (30, 7, 5000), (0, 2, 9), (7, 7, 10**5)]
)
def test_bracketing_changes_no_eer(gap, decimals, count):
    rng = np.random.default_rng(count)
    genuine, impostor = rng.normal(gap, 1, count).round(decimals), rng.normal(0, 1, 1_100_000).round(decimals)
    impostor = np.sort(impostor).astype(np.float32)
    impostor[::1000] = np.nan
    assert metrics.eer(genuine, impostor) == metrics.eer(Distribution(genuine), Distribution(impostor))


def test_discarding_keeps_ties_together():
    errors, quality = [1, 1, 0, 1, 0], [1, 2, 2, 3, 4]
    np.testing.assert_allclose(metrics.discard_curve(errors, quality, [0, 0.2, 0.4, 0.6]), [3 / 5, 2 / 4, 2 / 4, 1 / 2])


@pytest.mark.parametrize("form", [np.float16, np.float32, np.float64, torch.bfloat16, torch.float16, torch.float32])
def test_thresholds_hold_when_compared_with_tied_scores_of_any_type(form):
    values = np.repeat([0.1, 0.3, 0.7], [900, 95, 5])
    impostor = torch.tensor(values, dtype=form) if isinstance(form, torch.dtype) else values.astype(form)
    assert int((impostor >= metrics.threshold_at_fmr(impostor, 0.01)).sum()) == 5


def test_the_equal_error_threshold_parts_neighbouring_float32_scores():
    impostor = np.float32([0.5, 0.5])
    genuine = np.nextafter(impostor, np.float32(1))
    threshold = metrics.eer_threshold(genuine, impostor)
    assert (impostor < threshold).all()
    assert (genuine >= threshold).all()


@quick
@given(
    st.integers(1, 25).flatmap(lambda size: st.tuples(*[st.lists(st.integers(0, 8), min_size=size, max_size=size)] * 2))
)
def test_the_envelope_of_counted_scores_is_the_higher_at_each_rank(both):
    first, second = (Distribution(*np.unique(scores, return_counts=True)) for scores in both)
    assert first.envelope(second).ranked(np.arange(len(both[0]))).tolist() == np.sort(both).max(0).tolist()

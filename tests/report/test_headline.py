import pytest

from qfr_torch.report.headline import headline


def figures(reached=1e-3, interval=(0.3, 0.6), eer=0.05):
    raw = {"eer": 0.1, "fnmr_at_fmr": {"0.001": 0.5}, "impostor": 5000}
    own = {"eer": eer, "fnmr_at_fmr": {"0.001": 0.2}, "reached": {"0.001": {"fmr": reached, "fnmr": 0.19}}}
    return {"raw": raw, "ours": raw | own | {"gain": {"over": "raw", "eer": 1 - eer / 0.1, "interval": list(interval)}}}


def test_it_leads_with_the_users_rate():
    first, second, third = headline(figures(), 1e-3)
    assert first == "At an FMR of 0.1%, ours rejects 20.00% of genuine pairs, and raw 50.00%."
    assert second == "Its own threshold reached an FMR of 0.1% and an FNMR of 19.00%."
    assert third.startswith("ours makes 50% fewer errors than raw (95% interval 30% to 60%)")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"reached": 0.006}, "missed the target by 6 times"),
        ({"interval": (-0.1, 0.7)}, "includes zero"),
        ({"interval": (-0.9, -0.2), "eer": 0.15}, "50% more errors than raw (95% interval 20% to 90%)"),
    ],
)
def test_bad_news_is_told(given, words):
    text = " ".join(headline(figures(**given), 1e-3))
    assert words in text
    assert ("fewer errors" in text) == ("reached" in given)


def test_a_rate_without_support_is_not_passed_over():
    assert headline(figures(), 1e-5)[0].startswith("There are too few impostor pairs for an FMR of 0.001%")

"""The result of training or of an evaluation, in a few sentences that claim no more than was measured."""

import math
from collections.abc import Mapping
from typing import Any

from qfr_torch.metrics.calibration import FEWEST_FALSE_MATCHES
from qfr_torch.metrics.rates import rounded_up
from qfr_torch.metrics.summary import is_missed, rate_key
from qfr_torch.report.tables import Figures, between, percent

_SEEN = (
    "The model was trained on these images, so they say nothing of how it does on other people, and no gain is "
    "claimed. Judge it on others."
)


def baseline_of(methods: Figures) -> str | None:
    """What the others are measured against: the best raw score, or else the better of the two experts NC and GD."""
    raw = [name for name in methods if name.partition(":")[0] == "raw"]
    plain = raw or [name for name in methods if name in ("nc", "gd")]
    return min(plain, key=lambda name: methods[name]["eer"]) if plain and len(methods) > 1 else None


def headline(methods: Figures, fmr: float, seen: bool = False) -> list[str]:
    """The best method's errors at ``fmr``, the rate reached, and its gain; unless it has ``seen`` the images."""
    if seen:
        return [_SEEN]
    baseline = next((each["gain"]["over"] for each in methods.values() if "gain" in each), baseline_of(methods))
    best = min((name for name in methods if name != baseline), key=lambda name: methods[name]["eer"])
    sentences = [*_at_rate(methods, best, baseline, fmr), _equal_errors(methods, best, baseline)]
    if "accuracy" in (own := methods[best]):
        against = "" if baseline is None else f", and {baseline} {methods[baseline]['accuracy']:.2%}"
        folds = f"Over the list's {len(own['accuracies'])} folds"
        sentences.insert(0, f"{folds}, {best} has an accuracy of {own['accuracy']:.2%}{against}.")
    return sentences


def _at_rate(methods: Figures, best: str, baseline: str | None, fmr: float) -> list[str]:
    figures, key = methods[best], rate_key(fmr)
    if key not in figures["fnmr_at_fmr"]:
        lowest = rounded_up(FEWEST_FALSE_MATCHES / max(figures["impostor"], FEWEST_FALSE_MATCHES))
        return [f"There are too few impostor pairs for an FMR of {percent(fmr)}; they support fmr={lowest:g} or more."]
    before = None if baseline is None else methods[baseline]["fnmr_at_fmr"].get(key)
    against = "" if before is None else f", and {baseline} {before:.2%}"
    errors = f"At an FMR of {percent(fmr)}, {best} rejects {figures['fnmr_at_fmr'][key]:.2%} of genuine pairs{against}."
    if (reached := figures.get("reached", {}).get(key)) is None:
        return [errors]
    verdict = f", so it missed the target by {reached['fmr'] / fmr:.3g} times" * is_missed(reached["fmr"], fmr)
    spread = f" (95% interval {between(reached['fmr_interval'])})" if "fmr_interval" in reached else ""
    rates = f"an FMR of {100 * reached['fmr']:.3g}%{spread} and an FNMR of {reached['fnmr']:.2%}"
    return [errors, f"Its own threshold reached {rates}{verdict}."]


def _equal_errors(methods: Figures, best: str, baseline: str | None) -> str:
    figures = methods[best]
    if baseline is None or "gain" not in figures:
        spread = _interval(figures.get("eer_interval"), "{:.2%}")
        against = "" if baseline is None else f", against {methods[baseline]['eer']:.2%} for {baseline}"
        lowest = "the lowest" if len(methods) > 1 and baseline is None else "an"
        return f"{best} has {lowest} equal error rate of {figures['eer']:.2%}{spread}{against}."
    gain: Mapping[str, Any] = figures["gain"]
    (low, high) = gain["interval"]
    rates = f"an equal error rate of {figures['eer']:.2%} against {methods[baseline]['eer']:.2%}"
    if not (low > 0 or high < 0):
        spread = _interval(gain["interval"], "{:.0%}")
        return f"{best} shows no clear gain over {baseline}, as the gain's interval includes zero{spread}: {rates}."
    spread = _interval(sorted([abs(low), abs(high)]), "{:.0%}")
    return (
        f"{best} makes {abs(gain['eer']):.0%} {'fewer' if low > 0 else 'more'} errors than {baseline}{spread}: {rates}."
    )


def _interval(ends: list[float] | None, form: str) -> str:
    known = ends is not None and all(map(math.isfinite, ends))
    return f" (95% interval {form} to {form})".format(*ends or ()) if known else ""

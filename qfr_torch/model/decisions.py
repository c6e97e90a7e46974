"""From a score to a decision: match, no match, or inconclusive. Every route to a decision ends here."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.base.processes import ALONE, Processes
from qfr_torch.data.group_photos import outscored, photo_numbers
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import template_rows
from qfr_torch.metrics.calibration import FEWEST_FALSE_MATCHES
from qfr_torch.metrics.rates import require_rate, rounded_up
from qfr_torch.metrics.thresholds import Thresholds
from qfr_torch.model.cohort import WatchList
from qfr_torch.model.encoded import Encoded
from qfr_torch.model.gallery import Gallery, share_of
from qfr_torch.model.image_issues import ImageIssues
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.search import best_matches
from qfr_torch.model.tiling import row_by_row_tile
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.precision import inference

UNFAMILIAR_DECADES, _OTHER_CAMERA_DECADES = 2.0, 0.5
"""By how many powers of ten a pair's false match rate is lowered, if an image is unfamiliar, and if it is far larger or
sharper than the training photos. The second is as good a photo, but shows another camera, and so maybe another
population. Both were chosen on the moves of ``benchmarks/elsewhere.py``."""
_PIECE = 2**15


@dataclass(frozen=True, eq=False)
class Decisions:
    """What was decided of N pairs.

    Attributes:
        outcomes: (N,) ``match``, ``no_match`` or ``inconclusive``.
        scores: (N,) NaN where an image could not be used.
        threshold: The score under which no pair is a match.
        reasons: (N,) in plain words: why a pair is inconclusive, and why either photo should be taken again.
        codes: (N,) stable words for a program. For an inconclusive pair, the first that applies of ``unusable``,
            ``several_faces``, ``shared_defect``, ``no_score``, ``unfamiliar`` and ``named_in_photo``; ``retake`` for
            one that was decided though a photo is poor; or else empty.
        thresholds: (N,) the score that each pair needed to match, which is higher for some images.
    """

    outcomes: np.ndarray
    scores: Tensor
    threshold: float
    reasons: np.ndarray
    codes: np.ndarray
    thresholds: np.ndarray


@dataclass(frozen=True, eq=False)
class Identifications(Decisions):
    """What was decided of P probes, each with its best gallery entry.

    Attributes:
        people: (P,) the person of a match, or else empty.
        places: (P,) the best entry's place in the gallery, whatever the outcome; −1 if there is none.
    """

    people: np.ndarray
    places: Tensor


@dataclass(frozen=True)
class DecisionRule:
    """Decides pairs at the false match rate ``fmr``. Get one from :meth:`Verifier.decision_rule`.

    Attributes:
        watch_list: In a search at a false positive identification rate, what the gallery shows.
    """

    scorer: Scorer
    fmr: float
    thresholds: Thresholds
    watch_list: WatchList | None = None

    @staticmethod
    def for_pairs(scorer: Scorer, fmr: float, thresholds: Thresholds) -> DecisionRule:
        """The rule for ``fmr``. A rate that neither training nor a cohort supports is refused."""
        require_rate(fmr)
        if fmr < thresholds.lowest_rate:
            scorer.calibration.require_support(fmr)
        return DecisionRule(scorer, fmr, thresholds)

    @staticmethod
    def for_search(
        scorer: Scorer, fpir: float, entries: int, watch_list: WatchList, thresholds: Thresholds
    ) -> DecisionRule:
        """The rule that gives the share ``fpir`` of strangers a name, among so many ``entries`` of a watch list."""
        require_rate(fpir, "fpir")
        if entries < 1:
            raise InputError(f"gallery_size must be 1 or more, not {entries}")
        fmr, per_person = (-math.expm1(math.log1p(-fpir) / count) for count in (entries, watch_list.people))
        if per_person < (lowest := thresholds.lowest_rate):
            least = rounded_up(-math.expm1(math.log1p(-lowest) * watch_list.people)) if lowest < 1 else 1
            remedy = f"choose fpir={least:g} or more, or train" if least < 1 else "train"
            raise InputError(
                f"an FPIR of {fpir:g} among {entries:,} entries needs "
                f"{math.ceil(FEWEST_FALSE_MATCHES / per_person):,} impostor pairs, and training had "
                f"{scorer.calibration.impostors:,}; {remedy} on more people"
            )
        return DecisionRule(scorer, fmr, watch_list.raised(thresholds), watch_list)

    @property
    def threshold(self) -> float:
        """The score under which no pair is a match."""
        return self.thresholds.at(self.fmr)

    @inference
    def verify(self, probes: Samples, gallery: Samples | Gallery, given: Tensor | None = None) -> Decisions:
        """The decision on each probe and the entry in its row, from any black boxes' ``given`` scores (K, N)."""
        scorer = self.scorer
        encoded, enrolled = scorer.encode(probes, "probe", warn=False), scorer.enrol(gallery, warn=False)
        scores = scorer.compare(row_by_row_tile(scorer, encoded, enrolled), given)
        return self.decide(scores, _issues_of(scorer, probes, encoded), _issues_of(scorer, gallery, enrolled.encoded))

    @inference
    def identify(self, probes: Samples, gallery: Samples | Gallery) -> Identifications:
        """The decision on each probe and its best entry."""
        gallery = self.scorer.enrol(gallery, warn=False)
        encoded = self.scorer.encode(probes, "probe", warn=False)
        scores, places = (best[:, 0] for best in best_matches(self.scorer, encoded, gallery, 1))
        best = gallery[places.clamp_min(0).cpu().numpy()]
        issues = _issues_of(self.scorer, probes, encoded, self.watch_list), _issues_of(self.scorer, best, best.encoded)
        found = self.decide_hits(scores, *issues, probes, np.arange(len(best)), best.people)
        people = np.where(found.outcomes == "match", best.people, "")
        return Identifications(**vars(found), people=people, places=places)

    def decide(self, scores: Tensor, probes: ImageIssues, gallery: ImageIssues) -> Decisions:
        """The decisions on N pairs with these ``scores``, and these issues on each side.

        A pair with an unfamiliar image needs a higher score to match, and is inconclusive between the two thresholds.
        """
        values, decade = scores.double().cpu().numpy(), self.thresholds.trained.decade
        trained, threshold = self.thresholds.of_training(self.fmr), self.threshold
        better, unfamiliar = probes.better | gallery.better, probes.unfamiliar | gallery.unfamiliar
        # An unfitted model's thresholds are infinite, and its decade is NaN.
        lowest = np.fmax(threshold, trained + np.maximum(probes.excess, better * _OTHER_CAMERA_DECADES * decade))
        needed = np.fmax(lowest, trained + unfamiliar * UNFAMILIAR_DECADES * decade)
        causes = {
            "unusable": probes.unusable | gallery.unusable,
            "several_faces": probes.several_faces | gallery.several_faces,
            "shared_defect": probes.rare_defects & gallery.rare_defects > 0,
            "no_score": np.isnan(values),
            "unfamiliar": (lowest <= values) & (values < needed),
            "retake": (probes.advice != "") | (gallery.advice != ""),
        }
        codes = np.select(list(causes.values()), list(causes), "").astype(object)
        outcomes = np.where(values >= needed, "match", "no_match").astype("U12")
        outcomes[(codes != "") & (codes != "retake")] = "inconclusive"
        reasons = np.where(codes == "no_score", "the pair has no score", "").astype(object)
        for row in np.flatnonzero((codes != "") & (codes != "no_score")).tolist():
            reasons[row] = _reason(codes[row], row, {"the probe": probes, "the gallery image": gallery})
        return Decisions(outcomes, scores, threshold, reasons, codes, needed)

    def decide_hits(
        self,
        scores: Tensor,
        probes: ImageIssues,
        gallery: ImageIssues,
        searched: Samples,
        rows: np.ndarray,
        people: np.ndarray,
    ) -> Decisions:
        """:meth:`decide` for N hits of a search, which gives each name to only one face of a photo.

        Args:
            searched: All the probes.
            rows, people: (N,) each hit's place among those, and the person whom it found.
        """
        found = self.decide(scores, probes, gallery)
        # A stranger's nearest entry, and the stand-in for an unusable probe's, are nobody's to take again.
        for row in np.flatnonzero(((found.outcomes == "no_match") | probes.unusable) & (gallery.advice != "")):
            found.reasons[row] = probes.advice[row] and f"the probe {probes.advice[row]}"
            found.codes[row] = found.codes[row] if found.reasons[row] else ""
        if "photo" in searched.extra and len(named := np.flatnonzero(found.outcomes == "match")):
            photos = photo_numbers(template_rows(searched))
            second = named[outscored(photos, rows[named], people[named], scores.cpu().numpy()[named])]
            found.outcomes[second], found.codes[second] = "inconclusive", "named_in_photo"
            found.reasons[second] = [f"another face in this photo is more like {name}" for name in people[second]]
        return found


def _reason(code: str, row: int, sides: dict[str, ImageIssues]) -> str:
    """The words for the pair in ``row``, as clauses that each begin with "the"."""
    clauses = [f"{name} {side.advice[row]}" for name, side in sides.items() if side.advice[row]]
    if code == "unfamiliar":
        clauses += [f"{name} {side.difference[row]}" for name, side in sides.items() if side.difference[row]]
    if code == "shared_defect":
        clauses.append("the same defect in both photos can make anyone look alike")
    return "; ".join(clauses)


@inference
def find_issues(
    scorer: Scorer, side: Samples | Gallery, watch_list: WatchList | None, processes: Processes = ALONE
) -> ImageIssues:
    """The issues of each entry of ``side``, as a probe of any ``watch_list``. The ``processes`` share the work."""
    if isinstance(side, Gallery):
        return _issues_of(scorer, side, side.encoded)
    own = [_issues_of(scorer, *piece, watch_list) for piece in encoded_pieces(scorer, share_of(side, processes)[0])]
    return ImageIssues.join([each for share in processes.gather(own) for each in share])


def _issues_of(
    scorer: Scorer, side: Samples | Gallery, encoded: Encoded, watch_list: WatchList | None = None
) -> ImageIssues:
    issues = ImageIssues.of(scorer.front_end, side, encoded)
    return issues if watch_list is None else replace(issues, excess=watch_list.excess(scorer, encoded))


def encoded_pieces(scorer: Scorer, samples: Samples) -> Iterator[tuple[Samples, Encoded]]:
    """``samples`` as probes, a piece at a time, since all their codes may be larger than memory."""
    whole = samples.templates is not None and len(samples)
    for piece in [samples] if whole else (samples[rows] for rows in spans(len(samples), _PIECE)):
        yield piece, scorer.encode(piece, "probe", warn=False)

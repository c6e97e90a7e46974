"""From a score to a decision: match, no match, or inconclusive."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from qfr_torch.base.errors import InputError
from qfr_torch.base.processes import ALONE, Processes
from qfr_torch.data.retake import Defect, having
from qfr_torch.data.samples import Samples
from qfr_torch.metrics.calibration import FEWEST_FALSE_MATCHES
from qfr_torch.metrics.rates import require_rate, rounded_up
from qfr_torch.model.cohort import CheckedCohort
from qfr_torch.model.encoded import Encoded
from qfr_torch.model.gallery import Gallery, entries_of, share_of
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.search import best_matches
from qfr_torch.model.tiling import row_by_row_tile
from qfr_torch.numerics.blocks import spans
from qfr_torch.numerics.precision import inference

NO_EMBEDDING = "the embedding is NaN, infinite or all zero"
_UNUSUAL = 3.0
"""In the training images' deviations: from here on, one feature is named as the cause."""
_POOLED = 1.5
"""Thresholds are set on pairs of single images. Against templates they let about so many times the strangers in."""
_PIECE = 2**15


@dataclass(frozen=True, eq=False)
class Decisions:
    """What was decided of N pairs.

    Attributes:
        outcomes: (N,) ``match``, ``no_match`` or ``inconclusive``.
        scores: (N,) NaN where an image could not be used.
        threshold: The score from which a pair is a match, unless one of its images is in doubt.
        reasons: (N,) in plain words: why a pair is inconclusive, and why either photo should be taken again.
    """

    outcomes: np.ndarray
    scores: Tensor
    threshold: float
    reasons: np.ndarray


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
class Doubts:
    """What is wrong with each of N images.

    Attributes:
        words: (N,) as the end of a sentence; empty for most.
        bars: (N,) mask of those that can be in no decision.
        rare: (N,) a bit for each of its defects that the model has seldom seen. Two photos that share one look alike
            to a network, whoever they show.
    """

    words: np.ndarray
    bars: np.ndarray
    rare: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Doubts:
        return Doubts(self.words[rows], self.bars[rows], self.rare[rows])

    def bar(self, others: Doubts) -> np.ndarray:
        """The mask (N,) of these images that can be in no decision with those of ``others`` in the same rows."""
        return self.bars | others.bars | (self.rare & others.rare > 0)


@dataclass(frozen=True)
class DecisionRule:
    """Decides at the false match rate ``fmr``, by the model's own threshold or by that of a ``cohort``."""

    scorer: Scorer
    fmr: float
    cohort: CheckedCohort | None = None

    @staticmethod
    def for_search(scorer: Scorer, fpir: float, entries: int, cohort: CheckedCohort | None = None) -> DecisionRule:
        """The rule that raises a false alarm in the share ``fpir`` of strangers' searches among so many ``entries``."""
        require_rate(fpir, "fpir")
        if entries < 1:
            raise InputError(f"gallery_size must be 1 or more, not {entries}")
        rule = DecisionRule(scorer, -math.expm1(math.log1p(-fpir) / entries), cohort)
        lowest = FEWEST_FALSE_MATCHES / max(scorer.calibration.impostors, FEWEST_FALSE_MATCHES + 1)
        if rule.fmr < (lowest := lowest if cohort is None else min(lowest, cohort.thresholds.lowest_rate)):
            least = rounded_up(-math.expm1(math.log1p(-lowest) * entries))
            remedy = f"choose fpir={least:g} or more, or train" if least < 1 else "train"
            raise InputError(
                f"an FPIR of {fpir:g} among {entries:,} entries needs {math.ceil(FEWEST_FALSE_MATCHES / rule.fmr):,} "
                f"impostor pairs, and training had {scorer.calibration.impostors:,}; {remedy} on more people"
            )
        return rule

    @staticmethod
    def for_gallery(scorer: Scorer, fpir: float, gallery: Gallery, cohort: CheckedCohort | None) -> DecisionRule:
        """:meth:`for_search`, and stricter where the entries are known to be pooled, as far as training supports."""
        rule = DecisionRule.for_search(scorer, fpir, len(gallery), cohort)
        if gallery.images is None or len(gallery.images) <= len(gallery):
            return rule
        lowest = FEWEST_FALSE_MATCHES / scorer.calibration.impostors
        return replace(rule, fmr=min(rule.fmr, max(rule.fmr / _POOLED, lowest)))

    @property
    def threshold(self) -> float:
        """The score to accept at. A rate that neither training nor the cohort supports is refused."""
        require_rate(self.fmr)
        return (self.scorer.calibration if self.cohort is None else self.cohort.thresholds).threshold(self.fmr)

    def doubts(self, side: Samples | Gallery, encoded: Encoded) -> Doubts:
        """What is wrong with each entry of ``side``. One that is unusable or unfamiliar is barred, as are several
        faces."""
        words, bars = np.full(len(encoded), "", dtype=object), encoded.failed.cpu().numpy().copy()
        rows = ((encoded.trust < 1) & ~encoded.failed).cpu().nonzero()[:, 0]
        if len(rows) and encoded.description is not None and self.cohort is not None:
            rows = rows[~self.cohort.holds(encoded.description[rows])]
        given = side.failures if isinstance(side, Samples) and side.templates is None else None
        for row in np.flatnonzero(bars):
            words[row] = f"cannot be used: {(given is not None and given[row]) or NO_EMBEDDING}"
        if len(rows):
            words[rows.numpy()] = [f"is unlike the training images{cause}" for cause in self._causes(encoded[rows])]
            bars[rows.numpy()] = True
        rare = np.zeros(len(words), dtype=np.uint8)
        if (retake := entries_of(side).retake) is not None and (poor := retake != "").any():
            words[poor] = np.char.add("should be taken again: ", retake[poor])
            bars |= having(retake, Defect.SEVERAL_FACES)
            new_kind = self.cohort is not None and self.cohort.description is not None
            for bit, defect in enumerate(Defect):
                if defect not in self.scorer.front_end.signature.defects and not new_kind:
                    rare[having(retake, defect)] |= 1 << bit
        return Doubts(words, bars, rare)

    @inference
    def verify(self, probes: Samples, gallery: Samples | Gallery, given: Tensor | None = None) -> Decisions:
        """The decision on each probe and the entry in its row, from any black boxes' ``given`` scores (K, N)."""
        scorer = self.scorer
        encoded, enrolled = scorer.encode(probes, "probe", warn=False), scorer.enrol(gallery, warn=False)
        scores = scorer.compare(row_by_row_tile(scorer, encoded, enrolled), given)
        return self.decide(scores, self.doubts(probes, encoded), self.doubts(gallery, enrolled.encoded))

    @inference
    def identify(self, probes: Samples, gallery: Gallery) -> Identifications:
        """The decision on each probe and its best entry."""
        encoded = self.scorer.encode(probes, "probe", warn=False)
        scores, places = (best[:, 0] for best in best_matches(self.scorer, encoded, gallery, 1))
        best = gallery[places.clamp_min(0).cpu().numpy()]
        found = self.decide_search(scores, self.doubts(probes, encoded), self.doubts(best, best.encoded))
        people = np.where(found.outcomes == "match", best.people, "")
        return Identifications(found.outcomes, scores, found.threshold, found.reasons, people, places)

    def decide(self, scores: Tensor, probes: Doubts, gallery: Doubts) -> Decisions:
        """The decisions on pairs with these ``scores`` (N,), given the doubts of each side."""
        values, threshold = scores.double().cpu().numpy(), self.threshold
        reasons = np.full(len(values), "", dtype=object)
        reasons[np.isnan(values)] = "the pair has no score"
        for row in np.flatnonzero((probes.words != "") | (gallery.words != "")):
            sides = ("the probe", probes.words[row]), ("the gallery image", gallery.words[row])
            reasons[row] = "; ".join(f"{name} {doubt}" for name, doubt in sides if doubt)
        barred = probes.bar(gallery) | np.isnan(values)
        outcomes = np.where(barred, "inconclusive", np.where(values >= threshold, "match", "no_match"))
        return Decisions(outcomes, scores, threshold, reasons)

    def decide_search(self, scores: Tensor, probes: Doubts, gallery: Doubts) -> Decisions:
        """:meth:`decide` for a search, in which a poor entry below the threshold is simply no match."""
        passes = scores.double().cpu().numpy() >= self.threshold
        return self.decide(
            scores, probes, Doubts(np.where(passes, gallery.words, ""), gallery.bars & passes, gallery.rare * passes)
        )

    def _causes(self, unfamiliar: Encoded) -> list[str]:
        names = self.scorer.front_end.feature_names()
        if unfamiliar.description is None or not names:
            return [""] * len(unfamiliar)
        features = unfamiliar.description[:, : len(names)].cpu()
        columns = features.abs().argmax(1)
        worst = features.gather(1, columns[:, None])[:, 0]
        return [
            f": its {names[column]} is unusually {'high' if value > 0 else 'low'}" if abs(value) > _UNUSUAL else ""
            for column, value in zip(columns.tolist(), worst.tolist(), strict=True)
        ]


@inference
def assess(scorer: Scorer, side: Samples | Gallery, processes: Processes = ALONE) -> Encoded:
    """The failures, trust and descriptions of ``side`` on the CPU, without the codes, which may be larger than
    memory."""
    if isinstance(side, Gallery):
        return _without_codes(side.encoded)
    own, _ = share_of(side, processes)
    parts = [own] if own.templates is not None and len(own) else [own[rows] for rows in spans(len(own), _PIECE)]
    found = [_without_codes(scorer.encode(part, "probe", warn=False)) for part in parts]
    return Encoded.join([each for share in processes.gather(found) for each in share])


def _without_codes(encoded: Encoded) -> Encoded:
    return Encoded({}, encoded.failed, encoded.trust, encoded.description).map(Tensor.cpu)

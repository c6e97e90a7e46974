"""A fitted method, ready to score."""

from __future__ import annotations

import hashlib
import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import Tensor, nn

from qfr_torch.backends.base import Backend
from qfr_torch.backends.findings import Inference
from qfr_torch.backends.raw import MatcherScore
from qfr_torch.base.errors import InputError, require_kind
from qfr_torch.base.files import PathLike
from qfr_torch.data.columns import Columns
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.metrics.calibration import Calibration
from qfr_torch.metrics.thresholds import FEWEST_PEOPLE, Thresholds
from qfr_torch.model import storage
from qfr_torch.model.cohort import Cohort, WatchList, cohort_thresholds, matrix_thresholds
from qfr_torch.model.decisions import DecisionRule, Decisions, Identifications, encoded_pieces
from qfr_torch.model.export import padded_vectors, require_inner_product
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.gallery import Gallery, entries_of
from qfr_torch.model.method import Method
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.search import best_candidates, best_matches, rounded_gallery, screening_for
from qfr_torch.model.signature import Signature
from qfr_torch.model.tiling import crossed_tiles, listed_tiles, row_by_row_tile, score_blocks, score_list
from qfr_torch.numerics.blocks import allocate, to_host
from qfr_torch.numerics.codes import Side
from qfr_torch.numerics.kernel import Compiled
from qfr_torch.numerics.precision import inference
from qfr_torch.numerics.state import restore, stored_tensors

_FUSED_ENCODER, _CALLS_ON_A_GPU = Compiled(Scorer.encode_columns), itertools.count()
_EAGER_CALLS = 3
"""A GPU spends longer launching the encoder's many small kernels than running them, and compiling it takes seconds. So
that waits until a process has come back for more, as no command does."""


class Verifier(nn.Module):
    """Scores pairs of faces; higher means match. Get one from :func:`qfr_torch.fit` or :meth:`load`.

    Samples with a ``templates`` column count as one row for each template, in order of first appearance. A failure to
    acquire scores NaN and matches nothing. Scoring changes nothing in the model, so threads may share it.

    Attributes:
        method: The names and options of its stages.
        front_end, backend, calibration: The stages.
        held_out: What training measured on people whom it held out.
        identity: A hash of the model as it was fitted, which its galleries carry.
    """

    def __init__(
        self,
        method: Method,
        front_end: FrontEnd,
        backend: Backend,
        calibration: Calibration,
        held_out: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.method, self.held_out = method, held_out or {}
        self.front_end, self.backend, self.calibration = front_end, backend, calibration
        digest = hashlib.sha256(repr(method.stored()).encode())
        for tensor in self._tensors().values():
            digest.update(tensor.detach().cpu().numpy().tobytes())
        self.identity = digest.hexdigest()
        self.eval()

    @property
    def calibrated(self) -> bool:
        """Whether a score is a natural-log likelihood ratio."""
        return self.backend.calibrated and self.method.labelled

    # Scores

    def forward(self, probes: Samples, gallery: Samples | Gallery) -> Tensor:
        """The same as :meth:`score`."""
        return self.score(probes, gallery)

    @inference
    def score(self, probes: Samples, gallery: Samples | Gallery) -> Tensor:
        """The score (P, G) of every probe against every gallery entry."""
        scorer = self._scorer(gallery)
        encoded = scorer.encode(probes, "probe")
        shape = len(encoded), len(entries_of(gallery))
        try:
            scores = allocate(shape, scorer.like)
        except (MemoryError, torch.OutOfMemoryError) as error:
            raise InputError(
                f"{shape[0]:,} × {shape[1]:,} scores do not fit in memory; use search(), or qfr score, which streams"
            ) from error
        for tile in crossed_tiles(scorer, encoded, gallery, dense=True):
            scorer.compare(tile, out=scores[tile.rows, tile.columns])
        return scores

    def stream(self, probes: Samples, gallery: Samples | Gallery) -> Iterator[tuple[slice, slice, Tensor]]:
        """:meth:`score` as the rows, columns and scores of wide blocks. Each block overwrites the one before it."""
        blocks = score_blocks(self._scorer(gallery), probes, gallery)
        # The caller's own code runs between the blocks, and keeps its gradients and its autocast.
        return iter(inference(lambda: next(blocks, None)), None)

    @inference
    def score_pairs(self, probes: Samples, gallery: Samples | Gallery, pairs: Any = None) -> Tensor:
        """The score (N,) of each probe against the entry in its row; or (T,) of the rows listed in ``pairs`` (2, T)."""
        scorer = self._scorer(gallery)
        if pairs is None:
            return scorer.compare(row_by_row_tile(scorer, scorer.encode(probes, "probe"), scorer.enrol(gallery)))
        encoded, enrolled, rows = scorer.encode(probes, "probe"), scorer.enrol(gallery), torch.as_tensor(pairs).cpu()
        listed = rows.ndim == 2 and len(rows) == 2 and bool((rows == rows.long().abs()).all())
        if not listed or (rows[0] >= len(encoded)).any() or (rows[1] >= len(enrolled)).any():
            raise InputError(
                f"pairs must be (2, T): rows of the {len(encoded):,} probes and of the {len(enrolled):,} entries"
            )
        return score_list(scorer, listed_tiles(scorer, encoded, enrolled, rows[0].long(), rows[1].long()))

    @inference
    def rescore(self, comparisons: Comparisons, samples: Samples | None = None) -> Comparisons:
        """A black box's ``comparisons`` with this model's scores, given the ``samples`` that their names refer to."""
        self.front_end.check_scores(comparisons)
        probes, entries = self.front_end.named_images(comparisons, samples)
        scorer, given = self._scorer(), comparisons.scores
        encoded, gallery = scorer.encode(probes, "probe"), scorer.enrol(entries)
        if given.ndim == 3:
            scores = allocate(given.shape[1:], given)
            for tile in crossed_tiles(scorer, encoded, gallery):
                scores[tile.rows, tile.columns] = scorer.compare(tile, given)
        else:
            scores = score_list(scorer, listed_tiles(scorer, encoded, gallery, *comparisons.every_pair), given).cpu()
        return replace(comparisons, scores=scores, matchers=(self.method.name,), negated=False, missing_was=None)

    # Galleries

    @inference
    def enrol(self, samples: Samples) -> Gallery:
        """Encodes and prepares a gallery once. The result is accepted wherever a gallery is."""
        scorer = self._scorer(samples)
        gallery = replace(scorer.enrol(samples), model=self.identity)
        scorer.prepare_gallery(gallery)
        if (kind := screening_for(scorer, 1, len(gallery))) is not None:
            rounded_gallery(scorer, gallery, kind)
        return gallery

    @inference
    def search(self, probes: Samples, gallery: Samples | Gallery, k: int = 10) -> tuple[Tensor, Tensor]:
        """The exact best ``k`` scores (P, k) of each probe, best first, and their places in the gallery.

        ``k`` is cut to the gallery's size. A place that only a failure to acquire could fill holds NaN and −1.
        """
        if k < 1:
            raise InputError(f"a search keeps at least one match, not {k}")
        scorer = self._scorer(gallery)
        return best_matches(scorer, scorer.encode(probes, "probe"), gallery, min(k, len(entries_of(gallery))))

    @inference
    def rerank(self, probes: Samples, gallery: Samples | Gallery, candidates: Any) -> tuple[Tensor, Tensor]:
        """Rescores the ``candidates`` (P, C) that a vector index found, as :meth:`search` would. −1 is no candidate."""
        scorer = self._scorer(gallery)
        encoded, places = scorer.encode(probes, "probe"), torch.as_tensor(candidates).long().to(scorer.like.device)
        rows, size = len(encoded), len(entries_of(gallery))
        if places.ndim != 2 or len(places) != rows or not places.numel() or places.max() >= size:
            raise InputError(f"candidates need a row for each of the {rows:,} probes, of places below {size:,}")
        return best_candidates(scorer, encoded, gallery, places)

    @inference
    def vectors(self, samples: Samples, side: Side) -> Tensor:
        """Vectors whose inner product across the sides is the score; NaN for a failure to acquire."""
        require_inner_product(self.backend)
        return padded_vectors(self._scorer().encode(samples, side))

    # Decisions

    @inference
    def verify(
        self,
        probes: Samples,
        gallery: Samples | Gallery,
        fmr: float | None = None,
        cohort: Cohort | None = None,
        scores: Any = None,
    ) -> Decisions:
        """Whether each probe shows the same person as the gallery entry in its row.

        A pair is inconclusive if an image is unusable or has several faces, if both share a rare defect, or if an image
        is unfamiliar and the score is not high enough to make up for that.

        Args:
            fmr: The false match rate to decide at; by default the one that the model was trained for.
            cohort: Unlabelled images from where it runs, which may raise the threshold. Each pair is decided
                alone, whatever else is in the batch.
            scores: (N,) a black box's scores of the pairs, as ``Comparisons`` holds them: higher means match.
        """
        require_kind("the probe side", probes, Samples)
        rule = self.decision_rule(gallery, fmr=fmr, cohort=cohort)
        return rule.verify(probes, gallery, None if scores is None else self._given(scores, len(entries_of(probes))))

    @inference
    def identify(
        self, probes: Samples, gallery: Samples | Gallery, fpir: float = 0.01, cohort: Cohort | None = None
    ) -> Identifications:
        """Who each probe is among the gallery's people, such that the share ``fpir`` of strangers get a name.

        A probe's outcome depends on that probe, the gallery and any ``cohort``, and not on the other probes, except
        that a name goes to only one face of a photo.
        """
        require_kind("the probe side", probes, Samples)
        return self.decision_rule(gallery, fpir=fpir, cohort=cohort).identify(probes, gallery)

    @inference
    def decision_rule(
        self,
        gallery: Samples | Gallery,
        *,
        fmr: float | None = None,
        fpir: float | None = None,
        cohort: Cohort | None = None,
        job: Cohort | Comparisons | None = None,
    ) -> DecisionRule:
        """The rule by which :meth:`verify` decides at ``fmr``, or :meth:`identify` at ``fpir``, against ``gallery``.

        Args:
            job: The images whose pairs are to be decided, or their scores from :meth:`rescore`. At a false match rate,
                they serve as the cohort if none is named and they show enough people.
        """
        scorer = self._scorer(gallery)
        if fpir is not None:
            if not (entries := len(entries_of(gallery))):
                raise InputError("the gallery is empty")
            watch_list = WatchList.of(scorer, gallery)
            return DecisionRule.for_search(scorer, fpir, entries, watch_list, self._thresholds(cohort))
        thresholds = self._thresholds(cohort)
        if cohort is None and job is not None:
            thresholds = (
                matrix_thresholds(scorer, job) if isinstance(job, Comparisons) else cohort_thresholds(scorer, job)
            )
        return DecisionRule.for_pairs(scorer, self.method.fmr if fmr is None else fmr, thresholds)

    @inference
    def threshold(
        self,
        fmr: float | None = None,
        *,
        fpir: float | None = None,
        gallery_size: int = 1,
        cohort: Cohort | None = None,
    ) -> float:
        """The score to accept at, for a false match rate, or for a false positive identification rate in a gallery.

        With neither, it is the threshold of equal error rates. A ``cohort`` may raise it. A rate that too few pairs
        support is refused.
        """
        if fpir is not None:
            if fmr is not None:
                raise InputError("give fpir with gallery_size, and without fmr")
            watch_list, thresholds = WatchList(gallery_size), self._thresholds(cohort)
            return DecisionRule.for_search(self._scorer(), fpir, gallery_size, watch_list, thresholds).threshold
        if fmr is None and not self.method.labelled:
            raise InputError("without labels, no threshold of equal errors is known; name a rate, such as fmr=1e-3")
        thresholds = self._thresholds(cohort)
        if fmr is None:
            return thresholds.raised(self.calibration.threshold(None))
        return DecisionRule.for_pairs(self._scorer(), fmr, thresholds).threshold

    # Each image, and each pair's qualities

    @inference
    def quality(self, samples: Samples) -> Tensor:
        """The quality (N,) of each image; higher is better, and NaN is a failure to acquire."""
        return self._of_each_image(samples, self.backend.quality)

    @inference
    def quality_effects(self, samples: Samples) -> dict[str, Tensor]:
        """For each feature, how far (N,) it moves each image's quality from what an average value would give."""
        columns = self.front_end.feature_names() * (1 + self.method.squares)
        names = list(dict.fromkeys(columns))
        masks = self.front_end.like.new_tensor([[column != name for column in columns] for name in (None, *names)])

        def effects(embeddings: Tensor | None, features: Tensor) -> Tensor:
            qualities = torch.stack([self.backend.quality(embeddings, features * mask) for mask in masks], 1)
            return qualities[:, :1] - qualities[:, 1:]

        return dict(zip(names, self._of_each_image(samples, effects).T, strict=True))

    @inference
    def trust(self, samples: Samples) -> Tensor:
        """How familiar (N,) each image is, from 0 to 1, or NaN if unknown. Less trust means a score nearer raw."""
        require_kind("samples", samples, Samples)
        if not len(samples):
            return self.front_end.like.new_empty(0)
        pieces = encoded_pieces(self._scorer(), samples.replace(templates=None))
        return torch.cat([encoded.trust.masked_fill(encoded.failed, torch.nan) for _, encoded in pieces])

    @inference
    def infer(self, probes: Samples, gallery: Samples, scores: Any = None) -> Inference:
        """A Bayesian network's inference for each probe and the entry in its row; ``scores`` (N,) are a black box's.

        A pair with a failure to acquire, or without a score, is no match; see :meth:`Inference.without`.
        """
        require_kind("the gallery side", gallery, Samples)
        matcher = Scorer(self.front_end, MatcherScore())
        tile = row_by_row_tile(matcher, matcher.encode(probes, "probe"), matcher.enrol(gallery))
        matched = matcher.compare(tile, self._given(scores, len(entries_of(probes))))
        sides = (self.front_end(self.front_end.read(side, pooled=True)).features for side in (probes, gallery))
        return self.backend.infer(matched.nan_to_num(), *sides).without(matched.isnan())

    # Files

    def save(self, path: PathLike) -> None:
        """Writes all that scoring needs, atomically."""
        content = {
            "method": self.method.stored(),
            "signature": asdict(self.front_end.signature),
            "held_out": self.held_out,
            "identity": self.identity,
            "tensors": {name: tensor.detach().cpu().clone() for name, tensor in self._tensors().items()},
        }
        storage.write(path, "model", content)

    @staticmethod
    def load(path: PathLike) -> Verifier:
        """Reads what :meth:`save` wrote, in this or any earlier version, onto the CPU."""
        with storage.reading(path, "model") as content:
            method = Method.from_stored(content["method"])
            front_end = FrontEnd(method, Signature(**content["signature"]))
            verifier = Verifier(method, front_end, method.build_backend(), Calibration(), content["held_out"])
            restore(verifier._tensors(), content["tensors"])
            verifier.identity = content["identity"]
        return verifier

    def _tensors(self) -> dict[str, Tensor]:
        return stored_tensors({"front_end": self.front_end, "backend": self.backend, "calibration": self.calibration})

    def _scorer(self, gallery: Samples | Gallery | None = None) -> Scorer:
        """The stages together, once it is sure that they can use ``gallery``."""
        if isinstance(gallery, Gallery):
            gallery.require_model(self.identity)
        else:
            require_kind("the gallery side", gallery, Samples, optional=True)
        served = gallery is not None and not self.front_end.like.is_cpu and next(_CALLS_ON_A_GPU) >= _EAGER_CALLS
        return replace(Scorer.of(self), encoder=_FUSED_ENCODER if served else None)

    def _thresholds(self, cohort: Cohort | None) -> Thresholds:
        """Training's thresholds, raised by any cohort that the user named. One that can show nothing is warned of."""
        if cohort is None:
            return self._scorer().thresholds
        for side in cohort if isinstance(cohort, tuple | list) else [cohort]:
            if isinstance(side, Gallery):
                side.require_model(self.identity)
        if not (thresholds := cohort_thresholds(self._scorer(), cohort)).cohort_images:
            warnings.warn(
                "the cohort is too small, or mostly a few people, so it changes no threshold; it takes "
                f"{FEWEST_PEOPLE} people who can be told apart",
                stacklevel=1,
            )
        return thresholds

    def _given(self, scores: Any, count: int) -> Tensor | None:
        """A black box's ``scores`` of ``count`` pairs as (K, N)."""
        if scores is None:
            return None
        if not self.method.black_boxes:
            raise InputError("this model scores the embeddings itself; leave out scores=")
        given = torch.atleast_2d(torch.as_tensor(scores, dtype=torch.float64))
        if given.shape != (len(self.method.black_boxes), count):
            raise InputError(f"scores must have {count:,} columns and a row for each of the model's black boxes")
        return given

    def _of_each_image(self, samples: Samples, measure: Callable[[Tensor | None, Tensor], Tensor]) -> Tensor:
        require_kind("samples", samples, Samples)
        parts = [self.front_end.like.new_empty(0)]
        self.front_end.signature.judge(*to_host(*self.front_end.signature.evidence(samples)))
        for columns in map(Columns.screened, self.front_end.batches(samples)):
            parts.append(measure(*self.front_end(columns)).clone())
            parts[-1][columns.failed] = torch.nan
        return torch.cat(parts)

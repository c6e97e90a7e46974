"""Scoring trials, and counting the scores tile by tile."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qfr_torch.base.processes import ALONE, Processes
from qfr_torch.data.pairs import PairList
from qfr_torch.data.trials import Trials
from qfr_torch.metrics.distribution import Classes, Distribution
from qfr_torch.metrics.histogram import Histogram
from qfr_torch.model.decisions import DecisionRule
from qfr_torch.model.encoded import Tile
from qfr_torch.model.image_issues import ImageIssues
from qfr_torch.model.scorer import Scorer
from qfr_torch.model.tiling import crossed_tiles, listed_tiles, score_list
from qfr_torch.numerics.blocks import spans

MOST_KEPT = 2**26
"""Up to so many pairs every score is kept, or an eighth as many on a GPU. Beyond that, impostor scores go into bins."""
_LISTED_AT_ONCE = 2**20


class Block(NamedTuple):
    """Scores of the rows ``probes`` and ``gallery``, which broadcast against them.

    ``scores`` is NaN where there is no trial or no score, and ``genuine`` is ``None`` if no pair is.
    """

    probes: Tensor
    gallery: Tensor
    scores: Tensor
    genuine: Tensor | None


class TrialScorer:
    """Encodes the images of some trials once, and then scores those trials or any part of them.

    Several ``processes`` each take some of the :meth:`blocks`.
    """

    @torch.no_grad()
    def __init__(self, scorer: Scorer, trials: Trials, processes: Processes = ALONE) -> None:
        self.scorer, self.clients, self.processes = scorer, trials.clients, processes
        probes, gallery = trials.mask(trials.probes), trials.mask(trials.gallery)
        self._probe_place, self._gallery_place = probes.cumsum(0) - 1, gallery.cumsum(0) - 1
        self._gallery = scorer.enrol(trials.images_of(gallery), warn=False)
        if scorer.backend.sides_agree and torch.equal(probes, gallery):
            self._probes = scorer.as_probes(self._gallery.encoded)
        else:
            self._probes = scorer.encode(trials.images_of(probes), "probe", warn=False)

    @torch.no_grad()
    def scores(self, pairs: PairList) -> Tensor:
        """The final scores (T,) of ``pairs`` drawn from the trials, on the CPU."""
        return score_list(self.scorer, self._listed_tiles(pairs), pairs.scores.T).cpu()

    @torch.no_grad()
    def matched(self, pairs: PairList) -> PairList:
        """``pairs`` drawn from the trials, with the scores (T, K) that the back end gets of them, on the CPU."""
        front_end = self.scorer.front_end
        if front_end.black_boxes:
            return pairs
        count = 0 if self.scorer.backend.inner_product else len(front_end.matchers)
        scores = torch.empty(len(pairs), count, dtype=front_end.like.dtype)
        for tile in self._listed_tiles(pairs) if count else ():
            scores[tile.rows] = torch.stack(front_end.match(tile), 1)
        return pairs.scored(scores)

    def inconclusive(self, pairs: PairList, scores: Tensor, trials: Trials, fmr: float) -> np.ndarray:
        """The mask (T,) of ``pairs`` that ``verify`` would leave open at ``fmr``, of the ``trials`` it was made for."""
        probes, gallery = (
            ImageIssues.of(self.scorer.front_end, trials.rows[trials.mask(rows)], encoded)[places[ends].numpy()]
            for rows, encoded, places, ends in (
                (trials.probes, self._probes, self._probe_place, pairs.probes),
                (trials.gallery, self._gallery.encoded, self._gallery_place, pairs.gallery),
            )
        )
        rule = DecisionRule(self.scorer, fmr, self.scorer.thresholds)
        return rule.decide(scores, probes, gallery).outcomes == "inconclusive"

    @torch.no_grad()
    def blocks(self, trials: Trials) -> Iterator[Block]:
        """The final scores of ``trials``, on the model's device."""
        device = self.scorer.like.device
        probes, gallery = trials.probes.to(device), trials.gallery.to(device)
        if trials.layout == "list":
            # A block for each tile would leave small results among large temporaries, and fragment the heap.
            share = self.processes.share(len(trials))
            for span in spans(share.stop, _LISTED_AT_ONCE, share.start):
                pairs = trials.pairs[span]
                scores = score_list(self.scorer, self._listed_tiles(pairs), pairs.scores.T)
                yield Block(probes[span], gallery[span], scores, pairs.genuine.to(device))
            return
        people = trials.known_people.to(device)
        for tile in self._crossed_tiles(trials):
            scores, first, second = self.scorer.compare(tile, trials.given), probes[tile.rows], gallery[tile.columns]
            if trials.layout == "triangle" and tile.columns.start < tile.rows.stop:
                scores = scores.masked_fill(first[:, None] >= second, torch.nan)
            # Both sides are in order of person, so most tiles are seen to hold no genuine pair from their corners.
            rows = trials.known_people[trials.probes[tile.rows]]
            columns = trials.known_people[trials.gallery[tile.columns]]
            apart = rows[-1] < columns[0] or columns[-1] < rows[0]
            yield Block(first[:, None], second, scores, None if apart else people[first, None] == people[second])

    def distributions(self, trials: Trials) -> Classes:
        """The genuine and the impostor scores of ``trials``, in memory that does not grow with the impostor pairs."""
        most = MOST_KEPT if self.scorer.like.is_cpu else MOST_KEPT // 8
        histogram = self._histogram(trials) if len(trials) > most and trials.given is None else None
        genuine, impostor = [np.empty(0, np.float32)], [np.empty(0, np.float32)]
        for block in self.blocks(trials):
            scores = block.scores
            if block.genuine is not None:
                genuine.append(scores[block.genuine].cpu().numpy())
                scores = scores.masked_fill(block.genuine, torch.nan)
            if histogram is None:
                values = scores.cpu().numpy()
                impostor.append(values[~np.isnan(values)])
            else:
                histogram.add(scores)
        kept = Distribution(np.concatenate(impostor)) if histogram is None else histogram.distribution()
        return Classes.join(self.processes.gather(Classes(Distribution(np.concatenate(genuine)), kept)))

    def _listed_tiles(self, pairs: PairList) -> Iterator[Tile]:
        first, second = self._probe_place[pairs.probes], self._gallery_place[pairs.gallery]
        return listed_tiles(self.scorer, self._probes, self._gallery, first, second, self.clients)

    def _crossed_tiles(self, trials: Trials) -> Iterator[Tile]:
        first, second = self._probe_place[trials.probes], self._gallery_place[trials.gallery]
        probes = self._probes if len(first) == len(self._probes) else self._probes[first]
        gallery = self._gallery if len(second) == len(self._gallery) else self._gallery[second.numpy()]
        return crossed_tiles(
            self.scorer,
            probes,
            gallery,
            clients=self.clients,
            triangle=trials.layout == "triangle",
            processes=self.processes,
        )

    def _histogram(self, trials: Trials) -> Histogram:
        """Bins over the range of a sample of the scores, and a quarter of it beyond each end."""
        pilot = self.scores(drawn := trials.sample(10_000, 10_000))
        low, high = pilot.nanquantile(pilot.new_tensor([0.0, 0.99])).tolist()
        tail = float(pilot[~drawn.genuine].nanquantile(0.999))
        return Histogram(low - (high - low) / 4, high + (high - low) / 4, tail, self.scorer.like.device)

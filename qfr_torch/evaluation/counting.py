"""Scoring trials, and counting the scores tile by tile."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qfr_torch.codes import take
from qfr_torch.evaluation.distribution import Distribution
from qfr_torch.gallery import Gallery
from qfr_torch.pipeline import Tile
from qfr_torch.tiling import TiledPipeline
from qfr_torch.trials import Trials

MOST_KEPT = 2**26
"""Up to so many pairs every score is kept. Beyond it the impostor scores are counted into bins."""
_BINS = 2**18


class Block(NamedTuple):
    """Scores of the rows ``probes`` and ``gallery``, which broadcast against them.

    ``scores`` is NaN where there is no trial or no score, and ``genuine`` is ``None`` if no pair is.
    """

    probes: Tensor
    gallery: Tensor
    scores: Tensor
    genuine: Tensor | None


class Scorer:
    """A model with the images of some trials encoded, which scores those trials or any part of them."""

    @torch.no_grad()
    def __init__(self, model: TiledPipeline, trials: Trials) -> None:
        self.model, self.clients = model, trials.clients
        probes, gallery = trials.mask(trials.probes), trials.mask(trials.gallery)
        self._probe_place, self._gallery_place = probes.cumsum(0) - 1, gallery.cumsum(0) - 1
        self._probes = model.encode(trials.images_of(probes), "probe")
        codes, subjects = model.encode(trials.images_of(gallery), "gallery"), trials.rows.subjects
        subjects = None if subjects is None else subjects[gallery.numpy()]
        self._gallery = Gallery(codes, trials.rows.names[gallery.numpy()], subjects, model.identity)

    def tiles(self, trials: Trials) -> Iterator[Tile]:
        """The tiles that cover ``trials``."""
        first, second, gallery = self._probe_place[trials.probes], self._gallery_place[trials.gallery], self._gallery
        if trials.layout == "list":
            return self.model.listed(self._probes, gallery, first, second, self.clients)
        probes = self._probes if len(first) == len(self._probes["failed"]) else take(self._probes, first)
        gallery = gallery if len(second) == len(gallery) else gallery[second.numpy()]
        return self.model.tiles(probes, gallery, self.clients, triangle=trials.layout == "triangle")

    @torch.no_grad()
    def scores(self, listed: Trials) -> Tensor:
        """The scores (T,) of a list of trials, on the CPU."""
        return self.model.score_listed(self.tiles(listed), listed.given).cpu()

    @torch.no_grad()
    def matches(self, listed: Trials) -> Tensor:
        """Each matcher's scores (T, K) of a list of trials, on the CPU."""
        like = self.model.like if listed.given is None or not self.model.method.black_boxes else listed.given
        scores = torch.empty(len(listed), len(self.model.method.matcher_names), dtype=like.dtype)
        for tile in self.tiles(listed):
            scores[tile.rows] = torch.stack(self.model.match(tile, listed.given), 1)
        return scores

    @torch.no_grad()
    def blocks(self, trials: Trials, matcher: int | None = None) -> Iterator[Block]:
        """The final scores of ``trials``, or one ``matcher``'s, on the model's device."""
        device = self.model.like.device
        probes, gallery = trials.probes.to(device), trials.gallery.to(device)
        labels = trials.genuine.to(device) if trials.layout == "list" else None
        people = None if trials.people is None else trials.people.to(device)
        for tile in self.tiles(trials):
            model, given = self.model, trials.given
            scores = model.compare(tile, given) if matcher is None else model.match(tile, given)[matcher]
            first, second = probes[tile.rows], gallery[tile.columns]
            if labels is not None or people is None:
                yield Block(first, second, scores, None if labels is None else labels[tile.rows])
                continue
            if trials.layout == "triangle" and tile.columns.start < tile.rows.stop:
                scores = scores.masked_fill(first[:, None] >= second, torch.nan)
            # Both sides are in order of person, so most tiles are seen to hold no genuine pair from their corners.
            rows, columns = trials.persons[trials.probes[tile.rows]], trials.persons[trials.gallery[tile.columns]]
            apart = rows[-1] < columns[0] or columns[-1] < rows[0]
            yield Block(first[:, None], second, scores, None if apart else people[first, None] == people[second])

    def distributions(self, trials: Trials, matcher: int | None = None) -> tuple[Distribution, Distribution]:
        """The genuine and the impostor scores of ``trials``, in memory that does not grow with the impostor pairs."""
        histogram = self._histogram(trials) if len(trials) > MOST_KEPT and trials.given is None else None
        genuine, impostor = [np.empty(0, np.float32)], [np.empty(0, np.float32)]
        for block in self.blocks(trials, matcher):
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
        return Distribution(np.concatenate(genuine)), kept

    def _histogram(self, trials: Trials) -> "Histogram":
        pilot = self.scores(trials.sample(10_000, 10_000))
        low, high = pilot.nanquantile(pilot.new_tensor([0.0, 0.99])).tolist()
        return Histogram(low - (high - low) / 4, high + (high - low) / 4, self.model.like.device)


class Histogram:
    """Counts of scores in 262,144 equal bins. A score beyond either end joins the last bin there."""

    def __init__(self, low: float, high: float, device: torch.device) -> None:
        self.low, self.width = low, (high - low or 1.0) / _BINS
        self.counts = torch.zeros(_BINS + 1, dtype=torch.long, device=device)

    def add(self, scores: Tensor) -> None:
        """Counts ``scores``, which it overwrites. NaN goes to a spare bin."""
        bins = scores.sub_(self.low).div_(self.width).clamp_(0, _BINS - 1).nan_to_num_(_BINS).int().flatten()
        if bins.is_cpu:
            self.counts += torch.bincount(bins, minlength=_BINS + 1)
        else:
            # bincount would wait for the host to learn the largest bin.
            self.counts.index_add_(0, bins, self.counts.new_ones(()).expand(len(bins)))

    def distribution(self) -> Distribution:
        """The counts, each at the centre of its bin."""
        counts = self.counts[:-1].cpu().numpy()
        used = np.flatnonzero(counts)
        return Distribution(self.low + (used + 0.5) * self.width, counts[used])

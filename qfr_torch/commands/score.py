"""``qfr score``"""

import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import ScoreOptions
from qfr_torch.data.assembly import listed_ends, scores_of
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import first_appearance, template_rows
from qfr_torch.model.gallery import Gallery, entries_of
from qfr_torch.model.verifier import Verifier

_BYTES_A_LINE = 40
"""About the length of a line of a table of scores."""


def run(job: Job[ScoreOptions]) -> None:
    """Scores every pair, the best few, the listed ones, or a black box's."""
    options, verifier = job.options, inputs.model(job)
    listed = inputs.trial_list(job)
    given = inputs.scores(job, verifier, options.scores)
    if options.top_k is not None and (listed is not None or given is not None):
        raise InputError("top_k searches a gallery, so it goes with neither trials= nor scores=")
    if options.fpir is not None and options.top_k is None:
        raise InputError("fpir decides about a search; add top_k=1")
    if given is not None:
        if options.probes or options.gallery:
            raise InputError("scores= names its own probes and gallery; give their features with data.path=")
        _rescore(job, verifier, given, listed)
        return
    probes, gallery = _sides(job, verifier)
    if options.top_k is not None:
        _search(job, verifier, probes, gallery, options.top_k)
    elif listed is not None:
        _score_listed(job, verifier, probes, gallery, listed)
    elif options.fmr is not None:
        raise InputError(
            f"scores.npy holds no decisions; add top_k=, or accept from {verifier.threshold(options.fmr):.6g}"
        )
    else:
        _score_all(job, verifier, probes, gallery)
    _describe_input(
        job, verifier, [probes, *([gallery] if isinstance(gallery, Samples) and gallery is not probes else [])]
    )


def _sides(job: Job[ScoreOptions], verifier: Verifier) -> tuple[Samples, Samples | Gallery]:
    """``probes`` and ``gallery``, either of which may be left to ``data.path``."""
    options = job.options
    if options.data.path and options.probes and options.gallery:
        raise InputError("data.path stands for probes= or gallery=, and both are given; leave it out")
    probes = inputs.samples_for(verifier, job, "data.path" if options.data.path and not options.probes else "probes")
    path = job.required("gallery", options.gallery or options.data.path)
    if path.lower().endswith(".pt"):
        return probes, Gallery.load(path)
    if path == (options.probes or options.data.path):
        return probes, probes
    return probes, inputs.samples_for(verifier, job, "gallery" if options.gallery else "data.path")


def _own_share(job: Job[ScoreOptions], probes: Samples) -> tuple[Samples, int]:
    """This process's probes, and the number of the first."""
    rows = job.processes.share(len(entries_of(probes)))
    if probes.templates is None:
        return probes[rows], rows.start
    index = first_appearance(probes.templates)[1]
    return probes[(rows.start <= index) & (index < rows.stop)], rows.start


def _score_all(job: Job[ScoreOptions], verifier: Verifier, probes: Samples, gallery: Samples | Gallery) -> None:
    shape = len(entries_of(probes)), len(entries_of(gallery))
    _require_room(job, 4 * math.prod(shape))
    own, first = _own_share(job, probes)
    path, start = Path(), 0
    if job.first:
        path = job.out.draft("scores.npy")
        start = np.lib.format.open_memmap(path, "w+", np.float32, shape).offset
    path, start = job.processes.gather((path, start))[0]
    # Plain writes, since the pages of a mapped file would count as the process's memory.
    with path.open("r+b") as file:
        for rows, columns, scores in verifier.stream(own, gallery) if len(own) else ():
            for row, line in enumerate(scores.float().cpu().numpy(), first + rows.start):
                file.seek(start + 4 * (row * shape[1] + columns.start))
                file.write(line.data)
    shares = job.processes.gather(len(entries_of(own)))
    job.say(f"Scored {shape[0]:,} probes against {shape[1]:,} gallery entries{_in_shares(shares)}.")


def _search(job: Job[ScoreOptions], verifier: Verifier, probes: Samples, gallery: Samples | Gallery, k: int) -> None:
    entries = entries_of(gallery)
    names = entries.names
    threshold = _threshold(job, verifier, len(names))
    _require_room(job, _BYTES_A_LINE * len(entries_of(probes)) * min(k, len(names)))
    own = _own_share(job, probes)[0]
    found = job.processes.gather([each.cpu() for each in verifier.search(own, gallery, k)] if len(own) else None)
    scores, places = (torch.cat(each).numpy() for each in zip(*filter(None, found), strict=True))
    rows, ranks = np.nonzero(places >= 0)
    columns = {"probe": template_rows(probes).names[rows], "rank": ranks + 1, "gallery": names[places[rows, ranks]]}
    shares = job.processes.gather(len(entries_of(own)))
    job.say(f"Searched {len(names):,} gallery entries with {len(scores):,} probes{_in_shares(shares)}.")
    if entries.subjects is not None:
        columns["gallery_subject"] = entries.subjects[places[rows, ranks]]
    _write_scores(job, "matches.csv", columns, scores[rows, ranks], threshold)


def _score_listed(
    job: Job[ScoreOptions], verifier: Verifier, probes: Samples, gallery: Samples | Gallery, listed: Comparisons
) -> None:
    threshold, entries = _threshold(job, verifier), entries_of(gallery)
    first, second = listed_ends(listed, template_rows(probes), Samples(names=entries.names), str(job.options.trials))
    own = job.processes.share(len(first))
    scores = verifier.score_pairs(probes, gallery, torch.stack([first[own], second[own]]))
    job.say(f"Scored {len(first):,} listed pairs{_in_shares(job.processes.gather(len(scores)))}.")
    _write_scores(
        job, "scores.csv", _pair_columns(listed), torch.cat(job.processes.gather(scores.cpu())).numpy(), threshold
    )


def _rescore(job: Job[ScoreOptions], verifier: Verifier, given: Comparisons, listed: Comparisons | None) -> None:
    threshold = _threshold(job, verifier)
    samples = None if job.options.data.path is None else inputs.samples_for(verifier, job)
    rescored = verifier.rescore(given if listed is None else scores_of(listed, given), samples)
    scores = rescored.scores[0].float().numpy()
    _require_room(job, _BYTES_A_LINE * scores.size)
    if scores.ndim == 2 and job.first:
        np.save(job.out.draft("scores.npy"), scores)
    job.say(f"Rescored {scores.size:,} pairs.")
    _write_scores(job, "scores.csv", _pair_columns(rescored), scores.ravel(), threshold)
    _describe_input(job, verifier, [] if samples is None else [samples])


def _pair_columns(comparisons: Comparisons) -> dict[str, Any]:
    """What says which pair each line is: its names, and any label."""
    columns: dict[str, Any] = {}
    if comparisons.probes is not None and comparisons.gallery is not None:
        first, second = comparisons.every_pair.numpy()
        columns = {"probe": comparisons.probes.names[first], "gallery": comparisons.gallery.names[second]}
    return columns if comparisons.labels is None else columns | {"label": comparisons.labels.int()}


def _threshold(job: Job[ScoreOptions], verifier: Verifier, gallery_size: int = 1) -> float | None:
    if job.options.fmr is None and job.options.fpir is None:
        return None
    return verifier.threshold(job.options.fmr, fpir=job.options.fpir, gallery_size=gallery_size)


def _write_scores(
    job: Job[ScoreOptions], name: str, columns: dict[str, Any], scores: np.ndarray, threshold: float | None
) -> None:
    columns["score"] = scores
    if threshold is not None:
        columns["match"] = scores.astype(float) >= threshold
        job.say(f"{columns['match'].sum():,} of {len(scores):,} are matches, at the threshold {threshold:.4g}.")
    job.write_table(name, columns)


def _describe_input(job: Job[ScoreOptions], verifier: Verifier, tables: list[Samples]) -> None:
    inputs.failures(job, *tables)
    trust = torch.cat([verifier.front_end.like.new_empty(0), *(verifier.trust(table) for table in tables)])
    if known := int(trust.isfinite().sum()):
        strange = int((trust < 1).sum())
        # One in a hundred of the training images lies beyond the edge too.
        advice = " Their scores fall back toward the raw ones; qfr adapt moves the model." * (strange > known / 20)
        job.say(f"{strange:,} of {known:,} images ({strange / known:.1%}) are unlike the training data.{advice}")


def _require_room(job: Job[ScoreOptions], size: int) -> None:
    folder = next(path for path in (job.out.folder, *job.out.folder.absolute().parents) if path.exists())
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"the result needs {size / 1e9:,.1f} GB, and {folder} has {free / 1e9:,.1f} GB free; "
            "keep fewer pairs with top_k=, or choose another out="
        )


def _in_shares(shares: list[int]) -> str:
    return f", shared among {len(shares)} processes as {', '.join(map(str, shares))}" if len(shares) > 1 else ""

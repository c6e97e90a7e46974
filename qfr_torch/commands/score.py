"""``qfr score``"""

import math
import shutil
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.base.processes import ALONE
from qfr_torch.commands import inputs
from qfr_torch.commands.deciding import Judge
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import ScoreOptions
from qfr_torch.data.assembly import listed_ends, scores_of
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import template_rows
from qfr_torch.model.gallery import Gallery, entries_of, share_of
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.selection import TopK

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
    if options.fpir is not None and options.fmr is not None:
        raise InputError("give fpir= or fmr=, and not both")
    if given is not None:
        if options.probes or options.gallery:
            raise InputError("scores= names its own probes and gallery; give their features with data.path=")
        _rescore(job, verifier, given, listed)
        return
    probes, gallery = _sides(job, verifier)
    judge = Judge(job, verifier, probes, gallery, (probes, gallery))
    if options.top_k is not None:
        _search(job, verifier, judge, options.top_k)
    elif listed is not None:
        _score_listed(job, verifier, judge, listed)
    else:
        _score_all(job, verifier, probes, gallery)
    judge.report()
    inputs.failures(job, *(side for side in (probes, gallery) if isinstance(side, Samples)))


def _sides(job: Job[ScoreOptions], verifier: Verifier) -> tuple[Samples, Samples | Gallery]:
    """``probes`` and ``gallery``, either of which may be left to ``data.path``."""
    options = job.options
    if options.data.path and options.probes and options.gallery:
        raise InputError("data.path stands for probes= or gallery=, and both are given; leave it out")
    probes = inputs.samples_for(verifier, job, "data.path" if options.data.path and not options.probes else "probes")
    path = job.required("gallery", options.gallery or options.data.path)
    if path == (options.probes or options.data.path):
        return probes, probes
    return probes, inputs.samples_or_gallery(verifier, job, "gallery") if options.gallery else inputs.samples_for(
        verifier, job
    )


def _score_all(job: Job[ScoreOptions], verifier: Verifier, probes: Samples, gallery: Samples | Gallery) -> None:
    shape = len(entries_of(probes)), len(entries_of(gallery))
    _require_room(job, 4 * math.prod(shape))
    own, first = share_of(probes, job.processes)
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
    job.say(f"Scored {shape[0]:,} probes against {shape[1]:,} gallery entries{job.in_shares(len(entries_of(own)))}.")


def _search(job: Job[ScoreOptions], verifier: Verifier, judge: Judge, k: int) -> None:
    probes, gallery = judge.probes, judge.gallery
    entries = entries_of(gallery)
    names = entries.names
    _require_room(job, _BYTES_A_LINE * len(entries_of(probes)) * min(k, len(names)))
    # A score that depends on the rest of the gallery needs all of it in each process.
    whole = verifier.front_end.whole_gallery or verifier.front_end.client_thresholds is not None
    own, first_probe = share_of(probes, job.processes if whole else ALONE)
    shard, first_entry = share_of(gallery, ALONE if whole else job.processes)
    found = [each.cpu() for each in verifier.search(own, shard, k)] if len(own) and len(shard) else []
    best = TopK(len(entries_of(probes)), min(k, len(names)), verifier.front_end.like.cpu())
    for row, column, (part, where) in filter(itemgetter(2), job.processes.gather((first_probe, first_entry, found))):
        best.offer(slice(row, row + len(part)), part.nan_to_num(-torch.inf), where + column)
    scores, places = (each.numpy() for each in best.result())
    rows, ranks = np.nonzero(places >= 0)
    columns = {"probe": template_rows(probes).names[rows], "rank": ranks + 1, "gallery": names[places[rows, ranks]]}
    shares = job.in_shares(len(entries_of(own if whole else shard)))
    job.say(f"With {len(scores):,} probes, searched {len(names):,} gallery entries{shares}.")
    if entries.subjects is not None:
        columns["gallery_subject"] = entries.subjects[places[rows, ranks]]
    job.write_table("matches.csv", columns | judge.columns(scores[rows, ranks], rows, places[rows, ranks]))


def _score_listed(job: Job[ScoreOptions], verifier: Verifier, judge: Judge, listed: Comparisons) -> None:
    entries = Samples(names=entries_of(judge.gallery).names)
    first, second = listed_ends(listed, template_rows(judge.probes), entries, str(job.options.trials))
    own = job.processes.share(len(first))
    scores = verifier.score_pairs(judge.probes, judge.gallery, torch.stack([first[own], second[own]]))
    job.say(f"Scored {len(first):,} listed pairs{job.in_shares(len(scores))}.")
    decided = judge.columns(torch.cat(job.processes.gather(scores.cpu())).numpy(), first.numpy(), second.numpy())
    job.write_table("scores.csv", _pair_columns(listed) | decided)


def _rescore(job: Job[ScoreOptions], verifier: Verifier, given: Comparisons, listed: Comparisons | None) -> None:
    samples = None if job.options.data.path is None else inputs.samples_for(verifier, job)
    rescored = verifier.rescore(given if listed is None else scores_of(listed, given), samples)
    scores, sides = rescored.scores[0].numpy(), verifier.front_end.named_images(rescored, samples)
    _require_room(job, _BYTES_A_LINE * scores.size)
    judge = Judge(job, verifier, *sides, rescored)
    if scores.ndim == 2 and job.first:
        np.save(job.out.draft("scores.npy"), scores.astype(np.float32))
    job.say(f"Rescored {scores.size:,} pairs.")
    decided = judge.columns(scores.ravel(), *rescored.every_pair.numpy())
    job.write_table("scores.csv", _pair_columns(rescored) | decided)
    judge.report()
    inputs.failures(job, samples)


def _pair_columns(comparisons: Comparisons) -> dict[str, Any]:
    """What says which pair each line is: its names, and any label."""
    columns: dict[str, Any] = {}
    if comparisons.probes is not None and comparisons.gallery is not None:
        first, second = comparisons.every_pair.numpy()
        columns = {"probe": comparisons.probes.names[first], "gallery": comparisons.gallery.names[second]}
    return columns if comparisons.labels is None else columns | {"label": comparisons.labels.int()}


def _require_room(job: Job[ScoreOptions], size: int) -> None:
    folder = next(path for path in (job.out.folder, *job.out.folder.absolute().parents) if path.exists())
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"the result needs {size / 1e9:,.1f} GB, and {folder} has {free / 1e9:,.1f} GB free; "
            "keep fewer pairs with top_k=, or choose another out="
        )

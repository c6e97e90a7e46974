"""``qfr score``"""

import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.commands import inputs
from qfr_torch.commands.deciding import Judge
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import ScoreOptions
from qfr_torch.data.assembly import listed_ends, scores_of
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.samples import Samples
from qfr_torch.data.templates import first_appearance, template_rows
from qfr_torch.model.cohort import check_cohort, check_matrix
from qfr_torch.model.gallery import Gallery, entries_of
from qfr_torch.model.scorer import Scorer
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
    if options.fpir is not None and options.fmr is not None:
        raise InputError("give fpir= or fmr=, and not both")
    if given is not None:
        if options.probes or options.gallery:
            raise InputError("scores= names its own probes and gallery; give their features with data.path=")
        _rescore(job, verifier, given, listed)
        return
    probes, gallery = _sides(job, verifier)
    judge = Judge(job, verifier, probes, gallery, lambda: check_cohort(Scorer.of(verifier), (probes, gallery)))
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


def _search(job: Job[ScoreOptions], verifier: Verifier, judge: Judge, k: int) -> None:
    probes, gallery = judge.probes, judge.gallery
    entries = entries_of(gallery)
    names = entries.names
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
    job.write_table("matches.csv", columns | judge.columns(scores[rows, ranks], rows, places[rows, ranks]))


def _score_listed(job: Job[ScoreOptions], verifier: Verifier, judge: Judge, listed: Comparisons) -> None:
    entries = Samples(names=entries_of(judge.gallery).names)
    first, second = listed_ends(listed, template_rows(judge.probes), entries, str(job.options.trials))
    own = job.processes.share(len(first))
    scores = verifier.score_pairs(judge.probes, judge.gallery, torch.stack([first[own], second[own]]))
    job.say(f"Scored {len(first):,} listed pairs{_in_shares(job.processes.gather(len(scores)))}.")
    decided = judge.columns(torch.cat(job.processes.gather(scores.cpu())).numpy(), first.numpy(), second.numpy())
    job.write_table("scores.csv", _pair_columns(listed) | decided)


def _rescore(job: Job[ScoreOptions], verifier: Verifier, given: Comparisons, listed: Comparisons | None) -> None:
    samples = None if job.options.data.path is None else inputs.samples_for(verifier, job)
    rescored = verifier.rescore(given if listed is None else scores_of(listed, given), samples)
    scores, sides = rescored.scores[0].numpy(), verifier.front_end.named_images(rescored, samples)
    _require_room(job, _BYTES_A_LINE * scores.size)
    judge = Judge(job, verifier, *sides, lambda: check_matrix(Scorer.of(verifier), rescored, *sides))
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


def _in_shares(shares: list[int]) -> str:
    return f", shared among {len(shares)} processes as {', '.join(map(str, shares))}" if len(shares) > 1 else ""

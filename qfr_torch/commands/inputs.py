"""Reading what a command's options name."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from qfr_torch.commands.job import Job
from qfr_torch.comparisons import Comparisons
from qfr_torch.data.recipe import Photos
from qfr_torch.data.sources import read_samples
from qfr_torch.errors import InputError
from qfr_torch.samples import Samples
from qfr_torch.verifier import Verifier

_BAD_EMBEDDING = "the embedding is NaN, infinite or all zero"


def model(job: Job) -> Verifier:
    """The model in ``checkpoint``, on the job's device."""
    return Verifier.load(Path(job.required("checkpoint")).expanduser()).to(job.device)


def photo_settings(job: Job, fallback: str = "sface") -> Photos:
    """How photos become samples. ``fallback`` is the embedder that ``auto`` means."""
    data = job.config.data
    stages = job.plain("detector"), job.plain("embedder")
    return Photos(*stages, data.perturb, data.eye_noise, job.config.seed, job.device, fallback=fallback)


def samples(job: Job, photos: Photos, option: str = "data.path") -> Samples:
    """The samples that ``option`` names."""
    if job.plain("data.labels") is not None and job.plain("data.path") is None:
        raise InputError(f"data.labels goes with data.path=, not with {option}=; put the labels in an .npz or a table")
    labels = job.plain("data.labels") if option == "data.path" else None
    return read_samples(job.required(option), labels=labels, features=job.plain("data.features"), photos=photos)


def samples_for(verifier: Verifier, job: Job, option: str = "data.path") -> Samples:
    """The samples that ``option`` names, with any photos treated as the model's were."""
    photos = photo_settings(job, "sface" if "embeddings" in verifier.signature.shapes else "none")
    return samples(job, replace(photos, trained_with=verifier.signature.embedder or ""), option)


def scores(job: Job, option: str = "data.scores", verifier: Verifier | None = None) -> Comparisons | None:
    """The black boxes' scores, if any are named, read by default as those of ``verifier`` were."""
    data, paths = job.config.data, job.several(option)
    if not paths and data.genuine is None and data.impostor is None:
        return None
    read = partial(Comparisons.load, paths, genuine=data.genuine, impostor=data.impostor, histogram=data.histogram)
    if verifier is None:
        return read(missing=data.missing, distance=bool(data.distance))
    missing = verifier.signature.missing if data.missing is None else data.missing
    return read(missing=missing, distance=verifier.signature.distance if data.distance is None else data.distance)


def trial_list(job: Job) -> Comparisons | None:
    """The trial list, if one is named."""
    if job.plain("trials") is None:
        return None
    from qfr_torch.data.trial_lists import read_trials

    return read_trials(job.config.trials)


def labelled_data(job: Job, pixels: bool) -> tuple[Samples | None, Comparisons | None]:
    """The samples and scores to fit on; the synthetic faces if neither is named. ``pixels`` suit paper 2's methods."""
    given = scores(job)
    if job.plain("data.path") is not None:
        return samples(job, photo_settings(job, "pixels" if pixels else "sface" if given is None else "none")), given
    if given is not None:
        return None, given
    from qfr_torch.data.synthetic import synthetic_faces

    job.say("No data given: using synthetic faces, whose figures say nothing of real ones. Name yours with data.path=")
    return synthetic_faces(seed=job.config.seed), None


def reasons(table: Samples) -> dict[str, str]:
    """Why each failure to acquire failed, by name."""
    failed = table[table.failed]
    given = np.full(len(failed), "") if failed.failures is None else failed.failures
    return {str(name): str(why) or _BAD_EMBEDDING for name, why in zip(failed.names, given, strict=True)}


def failures(job: Job, *tables: Samples | None) -> dict[str, str]:
    """The :func:`reasons` of all ``tables``. If there are any, ``failures.csv`` lists them, and no others."""
    found = {name: why for table in tables if table is not None for name, why in reasons(table).items()}
    if found:
        job.write_table("failures.csv", {"name": list(found), "reason": list(found.values())})
    elif (stale := job.out / "failures.csv").is_file() and stale.read_bytes().startswith(b"name,reason\n"):
        stale.unlink(missing_ok=True)
    return found

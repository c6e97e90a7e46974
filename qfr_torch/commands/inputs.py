"""Reading what a command's options name."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from qfr_torch.base.errors import InputError, some
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import ClusterOptions, FitOptions, ModelOptions, Options, ScoredOptions
from qfr_torch.data.comparisons import Comparisons
from qfr_torch.data.recipe import Photos
from qfr_torch.data.samples import Samples
from qfr_torch.io.packs import is_pack
from qfr_torch.io.samples import read_samples
from qfr_torch.model.gallery import Gallery
from qfr_torch.model.verifier import Verifier
from qfr_torch.people.labels import labels_say_nothing


def model(job: Job[ModelOptions]) -> Verifier:
    """The model in ``checkpoint``, on the job's device."""
    return Verifier.load(Path(job.required("checkpoint", job.options.checkpoint)).expanduser()).to(job.device)


def optional_model(job: Job[ModelOptions]) -> tuple[Verifier | None, Samples]:
    """The model, if one is named, and the samples in ``data.path``."""
    if job.options.checkpoint is None:
        return None, samples(job, photo_settings(job))
    verifier = model(job)
    return verifier, samples_for(verifier, job)


def photo_settings(job: Job[Options], fallback: str = "sface") -> Photos:
    """How photos become samples. ``fallback`` is the embedder that ``auto`` means."""
    options, data, detector = job.options, job.options.data, job.options.detector
    if detector.get("faces") is None and detector.get("name") != "none":
        detector = detector | {"faces": "all"}
    chosen = detector, options.embedder, data.perturb, data.eye_noise, options.seed
    return Photos(*chosen, job.device, fallback=fallback, processes=job.processes)


def samples(job: Job[Options], photos: Photos, option: str = "data.path") -> Samples:
    """The samples that ``option`` names."""
    data = job.options.data
    if data.labels is not None and data.path is None:
        raise InputError(f"data.labels goes with data.path=, not with {option}=; put the labels in an .npz or a table")
    path, labels = (data.path, data.labels) if option == "data.path" else (getattr(job.options, option), None)
    return read_samples(
        job.required(option, path),
        labels=labels,
        features=data.features,
        photos=photos,
        columns=data.columns,
        partly_labelled=isinstance(job.options, ClusterOptions),
    )


def samples_for(verifier: Verifier, job: Job[Options], option: str = "data.path") -> Samples:
    """The samples that ``option`` names, with any photos treated as the model's were."""
    return samples(job, verifier.front_end.signature.for_photos(photo_settings(job)), option)


def samples_or_gallery(verifier: Verifier, job: Job[Options], option: str) -> Samples | Gallery:
    """:func:`samples_for`, or the enrolled gallery that ``option`` names."""
    path = job.required(option, getattr(job.options, option))
    if Path(path).suffix.lower() != ".pt":
        return samples_for(verifier, job, option)
    try:
        gallery = Gallery.load(Path(path).expanduser())
    except InputError:
        with suppress(InputError):
            return samples_for(verifier, job, option)  # A .pt may as well hold embeddings.
        raise
    gallery.require_model(verifier.identity)
    return gallery


def scores(job: Job[ScoredOptions], verifier: Verifier | None = None, paths: Sequence[str] = ()) -> Comparisons | None:
    """The black boxes' scores in ``paths`` or in ``data``, if any, read by default as those of ``verifier`` were."""
    data = job.options.data
    missing, distance = data.missing, data.distance
    if not (paths or data.scores or data.genuine or data.impostor):
        if missing is not None or distance or data.histogram:
            raise InputError("data.missing, data.distance and data.histogram describe score files, and none is named")
        return None
    if verifier is not None:
        signature = verifier.front_end.signature
        missing = signature.missing if missing is None else missing
        distance = signature.distance if distance is None else distance
    lists = {"genuine": data.genuine, "impostor": data.impostor, "histogram": data.histogram}
    return Comparisons.load(
        paths or data.scores, missing=missing, distance=bool(distance), columns=data.columns, **lists
    )


def trial_list(job: Job[ScoredOptions]) -> Comparisons | None:
    """The trial list, if one is named, or if ``data.path`` is a pack that holds its own."""
    path, data = job.options.trials, job.options.data.path
    if path is None and data is not None and is_pack(Path(data).expanduser()):
        path = data
    if path is None:
        return None
    from qfr_torch.io.trial_lists import read_trials

    return read_trials(path, job.options.trial_columns)


def labelled_data(job: Job[FitOptions], pixels: bool) -> tuple[Samples | None, Comparisons | None]:
    """The samples and scores to fit on; the synthetic faces if neither is named. ``pixels`` suit LDA."""
    given, data = scores(job), job.options.data
    if data.path is not None:
        found = samples(job, photo_settings(job, "pixels" if pixels else "sface" if given is None else "none"))
        embedded = Path(data.path).suffix.lower() in (".npz", ".npy")
        if (data.perturb and found.perturbed is None) or (data.eye_noise and embedded):
            raise InputError(
                f"data.perturb and data.eye_noise act on photos, and {data.path} holds none; leave them out"
            )
        return found, given
    photo_settings(job)  # Even where there are no photos, a mistaken option is refused.
    if given is not None:
        return None, given
    from qfr_torch.vision.synthetic import synthetic_faces

    job.say("No data given: using synthetic faces, whose figures say nothing of real ones. Name yours with data.path=")
    return synthetic_faces(seed=job.options.seed), None


def with_labels_that_hold(found: Samples, labelled: bool) -> Samples:
    """``found`` without subjects unless ``labelled``, or if they come with photos whose faces contradict them."""
    if labelled and "path" in found.extra and labels_say_nothing(found):
        warnings.warn(
            f"the photos under {some(np.unique(found.column('subjects')), 3)} are no more alike than any others, so "
            "those names are not taken for people",
            stacklevel=1,
        )
        labelled = False
    return found if labelled else found.replace(subjects=None)


def reasons(table: Samples) -> dict[str, str]:
    """Why each failure to acquire failed, by name."""
    failed = table[table.failed]
    return dict(zip(failed.names.tolist(), failed.why_failed.tolist(), strict=True))


def failures(job: Job[Options], *tables: Samples | None) -> dict[str, str]:
    """The :func:`reasons` of all ``tables``. If there are any, ``failures.csv`` lists them."""
    found = {name: why for table in tables if table is not None for name, why in reasons(table).items()}
    if found:
        job.write_table("failures.csv", {"name": list(found), "reason": list(found.values())})
    return found

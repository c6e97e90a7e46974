"""``qfr enrol``"""

import warnings
from pathlib import Path

import numpy as np
from filelock import FileLock

from qfr_torch.base.errors import InputError, some, unknown
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import EnrolOptions
from qfr_torch.data.names import PHOTO_SUFFIXES
from qfr_torch.data.samples import Samples, composed
from qfr_torch.io.folders import names_someone, person_in
from qfr_torch.model.gallery import Gallery
from qfr_torch.model.verifier import Verifier
from qfr_torch.people.enrolment import add_people
from qfr_torch.people.labels import LabelFit
from qfr_torch.report.tables import Table, as_text

_MOST_LISTED = 1000
"""After an update. A run that only lists shows everyone."""
_COMPARED = 200


def run(job: Job[EnrolOptions]) -> None:
    """Removes people and then adds images, all or nothing, and lists who is in the gallery."""
    options = job.options
    verifier = None if options.checkpoint is None and options.data.path is None else inputs.model(job)
    # Every name of one file must take the same lock, and a link must not be replaced by a copy.
    path = Path(job.required("gallery", options.gallery)).expanduser().resolve()
    if path.suffix.lower() != ".pt":
        raise InputError(f"gallery={options.gallery} is the file to keep the people in, and must end in .pt")
    if options.data.path is None and options.person is not None:
        raise InputError("person= says whom data.path= shows, and that is not given")
    samples = (
        None
        if verifier is None or options.data.path is None
        else _with_people(job, verifier, inputs.samples_for(verifier, job))
    )
    if samples is None and not options.remove:
        _list(job, _load(path, verifier), None)
        return
    if samples is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        raise InputError(f"{path}: no such gallery file")
    with FileLock(path.with_name(f".{path.name}.lock")):
        before = _load(path, verifier) if path.exists() else None
        gallery, done = _without(before, options.remove), [f"Removed {some(options.remove)}."] * bool(options.remove)
        if verifier is not None and samples is not None:
            gallery, added, known, refused = add_people(verifier, gallery, samples)
            _report_refusals(job, refused, any_left=bool(added or known))
            done.append(f"Added {added:,} of {len(samples):,} images{f'; it had {known:,} already' * bool(known)}.")
        assert gallery is not None
        if gallery is not before:
            gallery.save(path)
    job.say(" ".join(done))
    _list(job, gallery, _MOST_LISTED)


def _load(path: Path, verifier: Verifier | None) -> Gallery:
    gallery = Gallery.load(path)
    if verifier is not None and gallery.model != verifier.identity:
        raise InputError(f"{path} was enrolled by another model; name that one, or enrol the photos in a new file")
    return gallery


def _without(gallery: Gallery | None, people: list[str]) -> Gallery | None:
    if not people:
        return gallery
    enrolled = np.empty(0, str) if gallery is None else gallery.people
    known, wanted = dict(zip(composed(enrolled).tolist(), enrolled.tolist(), strict=True)), composed(np.array(people))
    if absent := [person for person in wanted.tolist() if person not in known]:
        raise unknown("person to remove:", absent[0], known)
    assert gallery is not None
    return gallery.without_all([known[person] for person in wanted.tolist()])


def _with_people(job: Job[EnrolOptions], verifier: Verifier, samples: Samples) -> Samples:
    """``samples`` with a subject each: as ``person=`` or the samples say, or else as their names do."""
    if "photo" in samples.extra and len(np.unique(samples.extra["photo"])) < len(samples):
        raise InputError("a photo enrols only the face that it is of; leave out detector.faces=all")
    if job.options.person is not None:
        if not job.options.person.strip():
            raise InputError("person= is empty; give a name")
        return samples.replace(subjects=np.full(len(samples), job.options.person.strip()), templates=None)
    source, given = Path(str(job.options.data.path)).expanduser(), samples.subjects
    if (
        given is None
        and (source.is_dir() or source.suffix.lower() in PHOTO_SUFFIXES)
        and _is_one_person(verifier, samples)
    ):
        folder = source.resolve() if source.is_dir() else source.absolute().parent
        return samples.replace(subjects=np.full(len(samples), folder.name if names_someone(folder.name) else ""))
    if samples.templates is not None:
        own = samples.templates
    elif "path" in samples.extra:
        own = np.array([person_in(name) for name in samples.names.tolist()])
    else:
        own = samples.names
    return samples.replace(subjects=own if given is None else np.where(given == "", own, given), templates=None)


def _is_one_person(verifier: Verifier, samples: Samples) -> bool:
    """Whether the photos are of the person whom their folder names: most fit the others, or a lone one has no name."""
    few = samples[~samples.failed][:_COMPARED]
    if len(few) < 2:
        return all(not person_in(name) or (name.isdecimal() and len(name) < 3) for name in samples.names.tolist())
    return bool(LabelFit.of_model(verifier, few.replace(subjects=["one"] * len(few))).strays.float().mean() < 0.5)


def _report_refusals(job: Job[EnrolOptions], refused: dict[str, str], any_left: bool) -> None:
    if not refused:
        return
    name, reason = next(iter(refused.items()))
    if not any_left:
        raise InputError(f"no image can be enrolled, so the gallery is as it was; {name!r}: {reason}")
    warnings.warn(f"not enrolled, for the reasons in failures.csv: {some(refused)}", stacklevel=1)
    job.write_table("failures.csv", {"name": list(refused), "reason": list(refused.values())})


def _list(job: Job[EnrolOptions], gallery: Gallery, most: int | None) -> None:
    people = np.unique(gallery.people)
    kept = np.empty(0, str) if gallery.images is None else gallery.images.column("subjects")
    sizes = dict(zip(*(each.tolist() for each in np.unique(kept, return_counts=True)), strict=True))
    rows = [[person, str(sizes.get(person, ""))] for person in people[:most].tolist()]
    job.say(f"{job.options.gallery} holds {len(people):,} {'person' if len(people) == 1 else 'people'}.")
    if rows:
        job.say(as_text(Table(["person", "images"], rows)))
    if len(rows) < len(people):
        job.say(f"and {len(people) - len(rows):,} more, whom a run without data.path lists")

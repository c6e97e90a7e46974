"""``qfr verify``"""

from qfr_torch.base.errors import InputError
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import VerifyOptions
from qfr_torch.data.samples import Samples
from qfr_torch.model.gallery import entries_of
from qfr_torch.model.verifier import Verifier
from qfr_torch.report.tables import Table, as_text


def run(job: Job[VerifyOptions]) -> None:
    """Prints one decision, and what it rests on."""
    verifier, fmr = inputs.model(job), job.options.fmr
    threshold = verifier.threshold(fmr)
    sides = {side: _one(job, verifier, side) for side in ("probe", "gallery")}
    score = float(verifier.score_pairs(*sides.values()))
    rows = [
        ["log-likelihood ratio" if verifier.calibrated else "score", f"{score:.4f}"],
        [f"threshold for FMR {fmr:g}", f"{threshold:.4f}"],
    ]
    if verifier.backend.judges_quality:
        rows += [[f"{side} quality", f"{verifier.quality(each).nanmean():.4f}"] for side, each in sides.items()]
    job.say(as_text(Table(["decision", "match" if score >= threshold else "no match"], rows)))
    if strange := [side for side, each in sides.items() if verifier.trust(each).nanmean() < 1]:
        job.say(f"Unlike the training data, so trusted less: the {' and the '.join(strange)}.")


def _one(job: Job[VerifyOptions], verifier: Verifier, side: str) -> Samples:
    samples = inputs.samples_for(verifier, job, side)
    if (count := len(entries_of(samples))) != 1:
        raise InputError(f"{side}={getattr(job.options, side)} holds {count:,} images; name one, or use qfr score")
    if samples.failed.all():
        raise InputError(
            f"{side}={getattr(job.options, side)} cannot be verified: {inputs.reasons(samples)[samples.names[0]]}"
        )
    return samples

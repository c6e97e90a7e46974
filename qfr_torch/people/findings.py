"""An audit as a list for a person to go through."""

from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F

from qfr_torch.base.errors import InputError
from qfr_torch.data.assembly import define_trials
from qfr_torch.data.samples import Samples
from qfr_torch.model.verifier import Verifier
from qfr_torch.numerics.groups import group_means
from qfr_torch.numerics.product import listed_products
from qfr_torch.people.audit import audit


class Finding(NamedTuple):
    """One thing that is wrong.

    Attributes:
        name: An image; or for ``same_person``, the label with fewer images.
        other: The label that fits better, the other label, the image that it repeats, or why it is unusable.
        score: From 0 to 1, higher being more certain: for a wrong label, the chance that no stranger would fit as
            well, or else the cosine with ``other``.
    """

    name: str
    finding: Literal["wrong_label", "same_person", "duplicate", "unusable"]
    other: str
    score: float


def list_findings(
    samples: Samples, verifier: Verifier | None = None, device: torch.device | None = None
) -> list[Finding]:
    """What :func:`audit` finds among the images that have a subject, most certain first.

    Frames that ``media`` marks as such are no finding.
    """
    if samples.subjects is None or samples.embeddings is None:
        lacking = "subjects; qfr cluster groups such images" if samples.subjects is None else "embeddings or photos"
        raise InputError(f"an audit checks faces against their labels, and the data has no {lacking}")
    failed = samples.failed.numpy()
    unusable = zip(samples.names[failed].tolist(), samples.why_failed[failed].tolist(), strict=True)
    findings = [Finding(name, "unusable", why, 1.0) for name, why in unusable]
    if (judged := ~failed & (samples.subjects != "")).sum() > 1:
        trials = define_trials(samples[judged].replace(templates=None, roles=None, groups=None, media=None))
        found, names, embeddings = audit(trials, device, verifier), trials.samples.names, trials.samples.embeddings
        assert embeddings is not None
        copies, units = (found.originals != torch.arange(len(names))).nonzero()[:, 0], F.normalize(embeddings.float())
        cosines = listed_products(units, units, copies, found.originals[copies]).clamp_max(1)
        media = dict(zip(samples.names, samples.media, strict=True)) if samples.media is not None else {}
        findings += [
            Finding(str(names[row]), "duplicate", str(names[first]), round(cosine, 5))
            for row, first, cosine in zip(
                copies.tolist(), found.originals[copies].tolist(), cosines.tolist(), strict=True
            )
            if not media.get(names[row]) or media[names[row]] != media[names[first]]
        ]
        findings += [
            Finding(str(names[row]), "wrong_label", str(found.labels[other]), round(certainty, 5))
            for row, (other, certainty) in found.wrong.items()
        ]
        means = F.normalize(group_means(units, found.people.to(units.device)).means)
        findings += [
            Finding(str(found.labels[b]), "same_person", str(found.labels[a]), round(float(means[a] @ means[b]), 5))
            for a, b in found.doubles
        ]
    return sorted(findings, key=lambda each: (-each.score, each.name))

"""``qfr quality``"""

import numpy as np
import torch

from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import ModelOptions
from qfr_torch.report.tables import Table, as_text

_SHOWN = 5


def run(job: Job[ModelOptions]) -> None:
    """Writes each image's quality, the feature that pulls it down most, any reason to retake it, and every feature's
    effect."""
    verifier = inputs.model(job)
    samples = inputs.samples_for(verifier, job)
    quality, effects = verifier.quality(samples).cpu().numpy(), verifier.quality_effects(samples)
    # A column of zeros first, so that an image that no feature pulls down names none.
    pulls = torch.stack([verifier.front_end.like.new_zeros(len(samples)), *effects.values()]).nan_to_num()
    causes = np.array(["", *effects])[pulls.argmin(0).cpu().numpy()]
    columns = {"name": samples.names, "quality": quality, "pulled_down_by": causes}
    failed = inputs.failures(job, samples)
    if samples.retake is not None:
        columns["retake"] = np.array(
            [failed.get(name, why) for name, why in zip(samples.names, samples.retake, strict=True)]
        )
    job.write_table("quality.csv", columns | {f"effect_of_{name}": effect for name, effect in effects.items()})
    worst = np.argsort(quality)[: min(_SHOWN, len(samples) - len(failed))]
    retake = columns.get("retake", np.full(len(samples), ""))
    rows = [[samples.names[n], f"{quality[n]:.3f}", retake[n] or causes[n]] for n in worst]
    table = Table(["name", "quality", "pulled down by"], rows)
    job.say(f"The lowest of {len(samples):,} images, of which {len(failed):,} could not be acquired:\n{as_text(table)}")

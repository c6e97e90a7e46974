"""``qfr quality``"""

import numpy as np
import torch

from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import ModelOptions
from qfr_torch.report.tables import Table, as_text

_SHOWN = 5


def run(job: Job[ModelOptions]) -> None:
    """Writes each image's quality, the feature that pulls it down most, and every feature's effect."""
    verifier = inputs.model(job)
    samples = inputs.samples_for(verifier, job)
    quality, effects = verifier.quality(samples).cpu().numpy(), verifier.quality_effects(samples)
    # A column of zeros first, so that an image that no feature pulls down names none.
    pulls = torch.stack([verifier.front_end.like.new_zeros(len(samples)), *effects.values()]).nan_to_num()
    causes = np.array(["", *effects])[pulls.argmin(0).cpu().numpy()]
    columns = {"name": samples.names, "quality": quality, "pulled_down_by": causes}
    job.write_table("quality.csv", columns | {f"effect_of_{name}": effect for name, effect in effects.items()})
    failed = inputs.failures(job, samples)
    worst = np.argsort(quality)[: min(_SHOWN, len(samples) - len(failed))]
    table = Table(
        ["name", "quality", "pulled down by"], [[samples.names[n], f"{quality[n]:.3f}", causes[n]] for n in worst]
    )
    job.say(f"The lowest of {len(samples):,} images, of which {len(failed):,} could not be acquired:\n{as_text(table)}")

"""``qfr cluster``"""

import numpy as np

from qfr_torch.base.errors import InputError
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import ClusterOptions
from qfr_torch.data.samples import without_placeholders
from qfr_torch.io.writing import box_columns
from qfr_torch.people.clustering import cluster, name_clusters
from qfr_torch.training.drafts import FEWEST_IMAGES
from qfr_torch.training.unlabelled import model_to_cluster_by


def run(job: Job[ClusterOptions]) -> None:
    """Writes each face's cluster and any name that it has, and maybe a page that shows them."""
    verifier, samples = inputs.optional_model(job)
    if job.options.page and "path" not in samples.extra:
        raise InputError(f"page=true shows photos, and {job.options.data.path} names none; leave it out")
    if verifier is None:
        if (usable := int((~samples.failed).sum())) < FEWEST_IMAGES:
            raise InputError(f"{usable} usable images are too few to learn from; name a model with checkpoint=")
        from qfr_torch.training.lightning import LightningEngine

        verifier = model_to_cluster_by(samples, LightningEngine(job.options.seed, job.device))
    samples = without_placeholders(samples)
    numbers = cluster(verifier, samples)
    people = name_clusters(samples, numbers)
    columns = {"name": samples.names, "cluster": np.where(numbers < 0, "", numbers.astype(str))}
    job.write_table("clusters.csv", columns | box_columns(samples) | {"person": people})
    inputs.failures(job, samples)
    if job.options.page:
        from qfr_torch.report.clusters import write_clusters

        write_clusters(samples, numbers, people, job.out.draft("clusters.html"))
    sizes = np.bincount(numbers[numbers >= 0])
    job.say(
        f"{len(samples):,} faces are of {len(sizes):,} people, of whom {(sizes > 1).sum():,} appear more than once. "
        f"There is no telling for {(numbers < 0).sum():,} faces."
    )

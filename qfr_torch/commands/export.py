"""``qfr export``"""

import numpy as np

from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.commands.options import ExportOptions
from qfr_torch.data.templates import template_rows
from qfr_torch.model.export import export_onnx
from qfr_torch.model.scorer import Scorer
from qfr_torch.numerics.codes import SIDES


def run(job: Job[ExportOptions]) -> None:
    """Writes each side's vectors, and maybe the encoder that makes them."""
    verifier = inputs.model(job)
    if job.options.data.path is not None or not job.options.onnx:
        samples = inputs.samples_for(verifier, job)
        for side, name in zip(SIDES, ("probes.npy", "gallery.npy"), strict=True):
            vectors = verifier.vectors(samples, side).float().cpu().numpy()
            np.save(job.out.draft(name), vectors)
        job.write_table("names.csv", {"name": template_rows(samples).names})
        inputs.failures(job, samples)
        job.say(f"Exported {len(vectors):,} vectors of length {vectors.shape[1]} for each side.")
    if job.options.onnx:
        export_onnx(Scorer.of(verifier), job.out.draft("encoder.onnx"))

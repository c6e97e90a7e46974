"""``qfr export``"""

import numpy as np

from qfr_torch.codes import SIDES
from qfr_torch.commands import inputs
from qfr_torch.commands.job import Job
from qfr_torch.encoder import export_onnx
from qfr_torch.templates import template_rows


def run(job: Job) -> None:
    """Writes each side's vectors, and maybe the encoder that makes them."""
    verifier = inputs.model(job)
    if job.plain("data.path") is not None or not job.config.onnx:
        samples = inputs.samples_for(verifier, job)
        for side, name in zip(SIDES, ("probes.npy", "gallery.npy"), strict=True):
            vectors = verifier.vectors(samples, side).cpu().numpy()
            with job.writing(name) as draft, draft.open("wb") as file:
                np.save(file, vectors)
        job.write_table("names.csv", {"name": template_rows(samples).names})
        inputs.failures(job, samples)
        job.say(f"Exported {len(vectors):,} vectors of length {vectors.shape[1]} for each side.")
    if job.config.onnx:
        export_onnx(verifier, job.path("encoder.onnx"))

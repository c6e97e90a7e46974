"""Python and every command must decide the same inputs alike."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from qfr_torch import Gallery, fit
from tests.commands.conftest import table
from tests.model.test_decisions import look_alikes
from tests.training.test_adaptation import camera

PEOPLE, RATE = 30, 0.05


@pytest.fixture(scope="module")
def model():
    return fit(camera(200, 5, seed=0), fmr=0.01)


def inputs(as_templates):
    """Probes, of whom half are strangers, and a gallery. Some of each are covered, unfamiliar or unusable."""
    images = 2 if as_templates else 1
    samples = look_alikes(2 * PEOPLE, 2 * images, seed=1)
    people, probing = samples.subjects.astype(int), np.arange(len(samples)) % (2 * images) < images
    samples = samples.replace(
        names=[f"image{row}" for row in range(len(samples))],
        features=samples.features + torch.tensor([0, 9]) * torch.from_numpy(people % 3 == 0)[:, None],
        retake=np.select([people == 1, (people == 2) & probing], ["covered", "several faces"], ""),
        failures=np.where((people == 4) & probing, "no face found", ""),
        templates=np.char.add("t", samples.subjects) if as_templates else None,
    )
    return samples[probing], samples[~probing & (people < PEOPLE)]


def decided(rows):
    return [(row["outcome"], row["code"], row["reason"]) for row in rows]


def expected_of(found):
    return list(zip(found.outcomes, found.codes, found.reasons, strict=True))


@pytest.mark.filterwarnings("ignore:no face", "ignore:enrolled, but")
@pytest.mark.parametrize("as_templates", [False, True])
def test_every_route_gives_the_same_outcomes(qfr, model, as_templates):
    (probes, gallery), images = inputs(as_templates), 1 + as_templates
    model.save("model.pt")
    probes.save("probes.npz")
    gallery.save("gallery.npz")
    job = "checkpoint=model.pt", "probes=probes.npz", "out=out"

    searched = model.identify(probes, gallery, RATE)
    assert set(searched.outcomes) == {"match", "no_match", "inconclusive"}
    assert set(searched.codes) >= {"unusable", "several_faces", "shared_defect", "unfamiliar"}
    model.enrol(gallery).save("python.pt")
    qfr("enrol", "checkpoint=model.pt", "gallery=command.pt", "data.path=gallery.npz")
    for file in ("gallery.npz", "python.pt", "command.pt"):
        qfr("identify", *job, f"gallery={file}", f"fpir={RATE}")
        assert decided(table("out/people.csv")) == expected_of(searched)
        qfr("score", *job, f"gallery={file}", "top_k=1", f"fpir={RATE}")
        assert decided(table("out/matches.csv")) == [each for each in expected_of(searched) if each[1] != "unusable"]
    assert model.identify(probes, Gallery.load("command.pt"), RATE).threshold == pytest.approx(searched.threshold)

    verified = model.verify(probes[: len(gallery)], gallery)
    names = (side.templates[::2] if as_templates else side.names for side in (probes[: len(gallery)], gallery))
    Path("trials.csv").write_text("probe,gallery\n" + "".join(f"{a},{b}\n" for a, b in zip(*names, strict=True)))
    qfr("score", *job, "gallery=gallery.npz", "trials=trials.csv", "cohort=none")
    assert decided(table("out/scores.csv")) == expected_of(verified)
    qfr("score", *job, "gallery=gallery.npz", "trials=trials.csv")
    by_the_job = model.verify(probes[: len(gallery)], gallery, cohort=(probes, gallery))
    assert decided(table("out/scores.csv")) == expected_of(by_the_job)
    for row in range(8):
        pair = [side[images * row : images * (row + 1)] for side in (probes, gallery)]
        pair[0].save("probe.npz")
        pair[1].save("entry.npz")
        said = json.loads(qfr("verify", "checkpoint=model.pt", "probe=probe.npz", "gallery=entry.npz", "json=true"))
        assert (said["outcome"], "".join(said["codes"]), "; ".join(said["reasons"])) == expected_of(verified)[row]
        assert model.identify(*pair, fpir=0.01).outcomes[0] == said["outcome"]

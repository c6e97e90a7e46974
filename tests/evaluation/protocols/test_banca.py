"""The BANCA protocols, on drawn faces with its file names."""

import pytest

from qfr_torch import Samples
from qfr_torch.data.recipe import Photos
from qfr_torch.evaluation.protocols import PROTOCOLS
from tests.evaluation.protocols.drawn_banca import write_banca

POOLED = {2, 3, 4, 6, 7, 8, 10, 11, 12}
SESSIONS = {
    "mc": ({1}, {2, 3, 4}, range(1, 5)),
    "md": ({5}, {6, 7, 8}, range(5, 9)),
    "ma": ({9}, {10, 11, 12}, range(9, 13)),
    "ud": ({1}, {6, 7, 8}, range(5, 9)),
    "ua": ({1}, {10, 11, 12}, range(9, 13)),
    "p": ({1}, POOLED, range(1, 13)),
    "g": ({1, 5, 9}, POOLED, range(1, 13)),
}
pytestmark = pytest.mark.xdist_group("banca")


@pytest.fixture(scope="module")
def banca(tmp_path_factory):
    folder = tmp_path_factory.mktemp("banca")
    write_banca(folder / "photos")
    Samples.load(folder / "photos", photos=Photos(fallback="pixels")).save(folder / "samples.npz")
    return folder / "samples.npz"


@pytest.mark.parametrize("name", SESSIONS)
def test_a_protocol_has_its_sessions_and_counts(banca, name):
    enrolment, client, impostor = SESSIONS[name]
    protocol = PROTOCOLS[f"banca_{name}"]()
    count, each = protocol.splits(protocol.trials(Samples.load(banca), None, None, 0), 0)
    assert count == 2
    for split, other in zip(each, ("g2", "g1"), strict=True):
        test, training = split.test, split.training.samples
        enrolled, probes, world = (
            test.samples[test.samples.roles == "enrol"],
            test.rows[test.probes],
            training[training.groups == "world"],
        )
        assert (len(world), len(set(world.subjects))) == (300, 30)
        assert (len(enrolled), len(set(enrolled.templates))) == (390 if name == "g" else 130, 26)
        assert test.counts() == ((1170, 1560) if name in ("p", "g") else (390, 520))
        assert set(enrolled.extra["session"]) == enrolment
        assert set(probes[test.pairs.genuine].extra["session"]) == client
        assert set(probes[~test.pairs.genuine].extra["session"]) == set(impostor)
        assert (probes.extra["claimed"] == test.rows.subjects[test.gallery]).all()
        assert set(split.development.samples.groups) == {other}
        assert set(training.groups) == {"world", other}


@pytest.mark.parametrize("name", ["mc", "ua"])
def test_a_protocol_runs(evaluate, banca, name):
    figures = evaluate(f"data.path={banca}", f"protocol=banca_{name}", "methods=[gated]")["gated"]
    for errors in (figures, figures["development"]):
        assert errors["ter"] == pytest.approx(errors["far"] + errors["frr"])
        assert errors["ter"] < 0.5

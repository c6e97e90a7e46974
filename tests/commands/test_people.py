"""``qfr enrol``, ``identify``, ``cluster`` and ``audit``."""

import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.bilinear_service import places, some_people
from benchmarks.elsewhere import with_wrong_labels
from qfr_torch import Gallery, PhotoReader, Samples, Verifier, fit
from qfr_torch.people.audit import list_findings
from tests.commands.conftest import table
from tests.conftest import assert_same
from tests.people.test_clustering import crowd

ENROL = "enrol", "checkpoint=model.pt", "gallery=people.pt"


@pytest.fixture(scope="module")
def model():
    return fit(crowd([4] * 150, seed=9))


@pytest.fixture
def staff(qfr, model):
    """Ten people with four images each, beside a model."""
    model.save("model.pt")
    samples = crowd([4] * 10)
    people = np.char.add("person ", samples.subjects)
    return samples.replace(subjects=people, names=[f"{person}/{row}" for row, person in enumerate(people)])


def enrol(qfr, samples, *options, **expected):
    samples.save("new.npz")
    return qfr(*ENROL, "data.path=new.npz", *options, **expected)


def test_a_template_is_the_same_however_its_images_arrive(qfr, model, staff):
    enrol(qfr, staff[::2])
    assert "Added 20 of 40 images; it had 20 already" in enrol(qfr, staff.replace(embeddings=staff.embeddings + 1e-6))
    gallery = Gallery.load("people.pt")
    assert gallery.people.tolist() == np.unique(staff.subjects).tolist()
    assert_same(model.score(staff, gallery), model.score(staff, staff.replace(templates=staff.subjects)))
    before = Path("people.pt").read_bytes()
    enrol(qfr, staff)
    assert Path("people.pt").read_bytes() == before
    assert "person 3       4" in qfr(*ENROL)


def test_nothing_of_a_removed_person_is_left(qfr, staff):
    enrol(qfr, staff)
    traces = (
        b"person 3",
        staff.embeddings[12].numpy().tobytes(),
        Gallery.load("people.pt").encoded.codes["vector"][3].numpy().tobytes(),
    )
    assert all(trace in Path("people.pt").read_bytes() for trace in traces)
    assert "holds 8 people" in qfr(*ENROL, "remove=[person 3,person 5]")
    assert not any(trace in Path("people.pt").read_bytes() for trace in traces)
    assert [path.name for path in Path().glob("*people*") if path.stat().st_size] == ["people.pt"]


def test_an_update_that_fails_changes_nothing(qfr, fitted, staff):
    enrol(qfr, staff[:8])
    before = Path("people.pt").read_bytes()
    assert "did you mean 'person 1'" in enrol(qfr, staff[8:], "remove=[person 0,persn 1]", fails=True)
    assert "enrolled as 'person 0'" in enrol(qfr, staff[0], "person=ann", fails=True)
    assert "NaN" in enrol(qfr, staff[9].replace(embeddings=staff.embeddings[9:10] * 0), "remove=person 0", fails=True)
    fitted("raw").save("model.pt")
    assert "another model" in enrol(qfr, staff[8:], fails=True)
    assert Path("people.pt").read_bytes() == before


def test_everyone_may_be_removed_and_others_added(qfr, staff):
    enrol(qfr, staff[:4])
    assert "holds 0 people" in qfr(*ENROL, "remove=person 0")
    assert "holds 1 person" in enrol(qfr, staff[4:6], "person=007")
    assert Gallery.load("people.pt").people.tolist() == ["007"]


def test_a_gallery_from_python_takes_new_people(qfr, model, staff):
    model.enrol(staff[:8:4]).save("people.pt")
    assert "holds 3 people" in enrol(qfr, staff[8:12])
    assert "keeps no images of 'person 0'" in enrol(qfr, staff[1], fails=True)


def test_updates_at_once_lose_nothing(staff):
    for number in range(3):
        staff[4 * number : 4 * number + 4].save(f"{number}.npz")
    runs = [subprocess.Popen([sys.executable, "-m", "qfr_torch", *ENROL, f"data.path={n}.npz"]) for n in range(3)]
    assert [run.wait() for run in runs] == [0] * 3
    assert len(Gallery.load("people.pt").images) == 12


def test_identify_names_the_enrolled_and_no_stranger(qfr, staff):
    enrol(qfr, staff[:20][np.arange(20) % 4 > 0])
    probes = staff[::4]
    probes.embeddings[9] = torch.nan
    probes.save("probes.npz")
    qfr("identify", *ENROL[1:], "probes=probes.npz", "fpir=0.001", "out=out")
    rows = table("out/people.csv")
    assert list(rows[0])[:4] == ["name", "person", "outcome", "score"]
    assert [row["person"] for row in rows] == [*probes.subjects[:5], *[""] * 5]
    assert [row["outcome"] for row in rows] == ["match"] * 5 + ["no_match"] * 4 + ["inconclusive"]


@pytest.mark.parametrize("options", [["checkpoint=model.pt"], []])
def test_cluster_needs_no_threshold_and_no_model(qfr, staff, options):
    samples = crowd([5] * 30)
    samples.embeddings[0] = 0
    samples.replace(subjects=None).save("faces.npz")
    qfr("cluster", "data.path=faces.npz", "out=out", *options)
    first, *found = (row["cluster"] for row in table("out/clusters.csv"))
    assert first == ""
    assert len(set(zip(found, samples.subjects[1:], strict=True))) <= len(set(found)) + 1 <= 34


def test_next_months_photos_join_the_clusters_that_were_named(qfr, staff):
    library = staff.replace(subjects=None, names=[f"IMG_{row}" for row in range(40)])
    library[::2].save("january.npz")
    library.save("february.npz")
    qfr("cluster", "checkpoint=model.pt", "data.path=january.npz", "out=january")
    lines = Path("january/clusters.csv").read_text().splitlines()
    assert lines[0] == "name,cluster,person"
    Path("named.csv").write_text("\n".join([lines[0], lines[1].removesuffix('""') + "ann", *lines[2:]]))
    qfr("cluster", "checkpoint=model.pt", "data.path=february.npz", "data.labels=named.csv", "out=february")
    assert [row["person"] for row in table("february/clusters.csv")] == ["ann"] * 4 + [""] * 36


@pytest.mark.parametrize(("people", "options"), [(40, []), (6, ["checkpoint=model.pt"])])
def test_the_audit_finds_each_kind_of_fault(qfr, staff, people, options):
    samples = crowd([8] * people)
    subjects = samples.subjects.astype(object)
    subjects[0], subjects[16:19] = "1", "alias"
    samples.embeddings[25], samples.embeddings[33] = samples.embeddings[24], torch.nan
    samples.replace(subjects=subjects).save("faces.npz")
    qfr("audit", "data.path=faces.npz", "out=out", *options)
    rows = table("out/audit.csv")
    found = {row["finding"]: {row["name"], row["other"]} for row in rows}
    assert len(rows) == 4
    assert "33" in found.pop("unusable")
    assert found == {"wrong_label": {"0"}, "same_person": {"alias", "2"}, "duplicate": {"24", "25"}}
    scores = [float(row["score"]) for row in rows]
    assert scores == sorted(scores, reverse=True)


def test_an_audit_that_could_judge_no_label_says_so(qfr):
    crowd([4] * 5).save("faces.npz")
    with pytest.warns(UserWarning, match="no label was judged.*checkpoint="):
        assert "found nothing" in qfr("audit", "data.path=faces.npz", "out=out")
    assert Path("out/audit.csv").read_text() == "name,finding,other,score\n"


def test_train_says_what_it_assumed(qfr, staff):
    crowd([1] * 100).save("faces.npz")
    said = qfr("train", "data.path=faces.npz", "labelled=false", "out=out")
    assert "None of the 100 images are labelled" in said
    assert "EER" not in said
    assert not Verifier.load("out/model.pt").calibrated


def test_folders_that_are_events_are_not_taken_for_people(qfr):
    samples = crowd([1] * 100)
    samples.replace(subjects=["wedding", "holiday"] * 50, extra={"path": samples.names}).save("faces.npz")
    with pytest.warns(UserWarning, match="not taken for people"):
        assert "None of the 100 images" in qfr("train", "data.path=faces.npz", "out=out")


def test_a_group_photo_gives_a_row_and_a_thumbnail_for_each_face(qfr, real_data, yunet):
    files, options = sorted((real_data / "imm").rglob("*.jpg")), [f"detector.path={yunet}", "checkpoint=model.pt"]
    read = PhotoReader(yunet, "pixels")
    known = read([Image.open(file) for file in files[:150]]).replace(subjects=[file.name[:2] for file in files[:150]])
    fit(known, "raw").save("model.pt")
    for folder, file in (("ann", files[0]), ("<b>", files[6])):
        Path("staff", folder).mkdir(parents=True)
        Image.open(file).save(f"staff/{folder}/1.png")
    Image.fromarray(np.hstack([np.asarray(Image.open(files[row])) for row in (0, 6)])).save("staff/both.png")
    with pytest.warns(UserWarning, match="not enrolled.*'both'"):
        qfr("enrol", *options, "gallery=people.pt", "data.path=staff")
    qfr("identify", *options, "gallery=people.pt", "probes=staff/both.png", "out=out")
    rows = sorted(table("out/people.csv"), key=lambda row: float(row["left"]))
    assert [(row["person"], row["photo"]) for row in rows] == [("ann", "both"), ("<b>", "both")]
    qfr("cluster", *options, "data.path=staff", "page=true", "out=out")
    page = Path("out/clusters.html").read_text()
    assert (page.count("<img"), page.count("<b>")) == (4, 0)
    Path("named.csv").write_text("name,subject\nboth#2,Cy\ngone,Di\n")
    with pytest.warns(UserWarning, match="'gone', which the images lack"):
        qfr("cluster", *options, "data.path=staff", "data.labels=named.csv", "out=out")
    people = [row["person"] for row in table("out/clusters.csv")]
    assert (people.count("Cy"), len(set(people) & {"ann", "<b>"})) == (2, 1)


def test_samples_without_subjects_enrol_under_their_names(qfr, staff):
    assert "holds 2 people" in enrol(qfr, Samples(staff.embeddings[:8:4], names=["ann", "bob"]))


def test_strangers_are_not_pooled_without_a_word(qfr, staff):
    assert "are of different people" in enrol(qfr, staff[::4], "person=emp", fails=True)
    enrol(qfr, staff[:3])
    with pytest.warns(UserWarning, match="unlike that person's other photos.*'person 1/4'"):
        enrol(qfr, staff[4], "person=person 0")
    assert "holds 0 people" in qfr("enrol", "gallery=people.pt", "remove=person 0")


def test_whoever_is_enrolled_can_match(qfr, model, staff):
    faint = staff[:8].replace(embeddings=staff.embeddings[:8] * torch.tensor([0.5] * 4 + [1] * 4)[:, None])
    assert (model.trust(faint[:4]) < 1).all()
    enrol(qfr, faint[[0, 1, 2, 4]])
    assert model.identify(faint[3], Gallery.load("people.pt")).people.tolist() == ["person 0"]
    model = deepcopy(model)
    model.calibration.set_thresholds(lambda _: 1e3, 1)
    model.save("model.pt")
    assert "too poor to match even themselves" in enrol(qfr, staff[8], fails=True)


def test_the_audit_finds_wrong_labels_among_few_images_of_many_dimensions(real_data):
    samples = Samples.load(real_data / "lfw_clean.npz")
    samples = some_people(samples[places(samples) < 4], 100)
    shuffled = with_wrong_labels(samples, 0.02)
    repeated = np.isin(shuffled.subjects, shuffled.subjects[places(shuffled) == 1])
    named = {each.name for each in list_findings(shuffled) if each.finding == "wrong_label"}
    assert named >= set(samples.names[(shuffled.subjects != samples.subjects) & repeated]) != set()
    assert len(named) <= 10

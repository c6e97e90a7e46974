"""The field's own protocols, against their literal computations."""

import io
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.ijb import literal_scores, write_lists
from qfr_torch import InputError, Samples
from qfr_torch.data.assembly import define_trials
from qfr_torch.evaluation.protocols import PROTOCOLS
from qfr_torch.io.packs import read_pack
from qfr_torch.io.trial_lists import read_trials
from tests.people.test_clustering import crowd

pytestmark = pytest.mark.filterwarnings("ignore::qfr_torch.base.errors.Note", "ignore:left out")

# Ten folds of ten people, each with ten genuine pairs and then ten impostor ones.
FOLDS, SAME = np.arange(200) // 20, np.arange(200) % 20 < 10
FIRST = 10 * FOLDS + np.arange(200) % 10
SECOND = np.where(SAME, FIRST, 10 * FOLDS + (FIRST + 1) % 10)
BY_CLASS = np.argsort(~SAME, kind="stable")


def name(person, image):
    return f"P{person}/P{person}_{image:04}"


@pytest.fixture
def samples(qfr):
    samples = crowd([3] * 100, noise=1.4).replace(names=[name(row // 3, row % 3 + 1) for row in range(300)])
    samples.embeddings[0] = np.nan
    samples.save("faces.npz")
    return samples


def lfw(counts="10\t10\n"):
    lines = (f"P{a}\t1\t2\n" if a == b else f"P{a}\t1\tP{b}\t2\n" for a, b in zip(FIRST, SECOND, strict=True))
    Path("pairs.txt").write_text(counts + "".join(lines))
    return "pairs.txt"


def two_lines(labels):
    lines = (f"P{FIRST[n]}_0001.jpg {labels[n]}\nP{SECOND[n]}_0002.jpg {labels[n]}\n" for n in BY_CLASS)
    Path("pairs.txt").write_text("".join(lines))
    return "pairs.txt"


def cfp():
    for row in range(200):
        file = Path(f"Protocol/Split/FP/{FOLDS[row] + 1:02}/{'same' if SAME[row] else 'diff'}.txt")
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as lines:
            lines.write(f"{FIRST[row] + 1},{SECOND[row] + 1}\n")
    for image, kind in enumerate("FP", 1):
        lines = (f"{person + 1} ../Data/Images/{name(person, image)}.jpg\n" for person in range(100))
        Path(f"Protocol/Pair_list_{kind}.txt").write_text("".join(lines))
    return "Protocol/Split/FP"


LISTS = {
    "lfw": lfw,
    "xqlfw": lambda: lfw(""),
    "calfw": lambda: two_lines(SAME * (FOLDS + 1)),
    "cplfw": lambda: two_lines(SAME * 1),
    "cfp": cfp,
}


@pytest.mark.parametrize("kind", LISTS)
def test_each_list_has_its_own_folds(kind, samples):
    trials = define_trials(samples, listed=read_trials(LISTS[kind]()))
    found = zip(*trials.rows.names[trials.pairs.rows].T, trials.labels.tolist(), trials.folds.tolist(), strict=True)
    assert set(found) == {
        (name(a, 1), name(b, 2), *rest) for a, b, *rest in zip(FIRST, SECOND, SAME, FOLDS, strict=True)
    }


def test_accuracy_auc_and_tar_are_the_literal_ones(samples, evaluate):
    figures = evaluate("data.path=faces.npz", f"trials={lfw()}", "methods=[raw]")["raw"]
    units = (samples.embeddings / samples.embeddings.norm(dim=1, keepdim=True)).numpy()
    scores = (units[3 * FIRST] * units[3 * SECOND + 1]).sum(1)
    accuracies = []
    for own in (fold == FOLDS for fold in range(10)):
        known = np.sort(scores[~own & np.isfinite(scores)])
        best = max((known[1:] + known[:-1]) / 2, key=lambda t, own=own: ((scores >= t) == SAME)[~own].sum())
        accuracies.append(((scores >= best) == SAME)[own].mean())
    assert (figures["accuracy"], figures["accuracy_std"]) == pytest.approx((np.mean(accuracies), np.std(accuracies)))
    scored = SAME[np.isfinite(scores)], scores[np.isfinite(scores)]
    far, tar, _ = roc_curve(*scored, drop_intermediate=False)
    assert (figures["auc"], figures["tar_at_far"]["0.1"]) == pytest.approx(
        (roc_auc_score(*scored), tar[far <= 0.1].max())
    )
    assert figures["all_pairs"]["no_score"] == pytest.approx(0.01)


@pytest.mark.parametrize("labelled", [True, False])
def test_every_pair_is_tested_once_by_a_fit_that_never_saw_its_people(samples, labelled):
    lines = (
        f"{name(a, 1)},{name(b, 2)},{int(a == b)},{fold}\n"
        for a, b, fold in zip(FIRST, SECOND, np.arange(200) % 7, strict=True)
    )
    Path("pairs.csv").write_text("probe,gallery,label,fold\n" + "".join(lines))
    trials = define_trials(samples if labelled else samples.replace(subjects=None), listed=read_trials("pairs.csv"))
    count, splits = PROTOCOLS["list"]().splits(trials, 0)
    tested = 0
    for split in splits:
        names = split.test.rows.names[split.test.pairs.rows].ravel(), split.training.rows.names
        assert not set.intersection(*({each.split("/")[0] for each in side} for side in names))
        tested += len(split.test)
    assert (count, tested) == (7, 200)


def test_a_fitted_method_gets_its_accuracy_over_the_folds(samples, evaluate, qfr):
    figures = evaluate("data.path=faces.npz", f"trials={lfw()}", "methods=[raw,plda]")
    assert json.loads(Path("evaluated/metrics.json").read_text())["protocol"] == "list"
    assert [(len(each["accuracies"]), each["genuine"] + each["impostor"]) for each in figures.values()] == [
        (10, 198)
    ] * 2


def test_ijbs_lists_give_the_literal_rates(qfr, evaluate):
    options = write_lists(Path(), images=900, templates=120, pairs=3000, size=16)
    figures = evaluate(*options)["raw"]
    far, tar, _ = roc_curve(*literal_scores(Path()), drop_intermediate=False)
    assert figures["tar_at_far"] == pytest.approx({f"{rate:g}": tar[far <= rate].max() for rate in (0.1, 0.01, 0.001)})


def test_ijbs_photos_are_aligned_by_its_own_landmarks(qfr):
    Path("IJBB/meta").mkdir(parents=True), Path("IJBB/loose_crop").mkdir()
    points = [38, 52, 74, 52, 56, 72, 42, 92, 71, 92]
    Path("IJBB/loose_crop/1.jpg").write_bytes(photo(0))
    Path("IJBB/meta/ijbb_name_5pts_score.txt").write_text(f"1.jpg {' '.join(f'{each}.5' for each in points)} 0.997\n")
    Path("IJBB/meta/ijbb_face_tid_mid.txt").write_text("1.jpg 4 69544\n")
    lists = "data.path=IJBB/meta/ijbb_name_5pts_score.txt", "data.labels=IJBB/meta/ijbb_face_tid_mid.txt"
    qfr("embed", *lists, "embedder=pixels", "out=out")
    samples = Samples.load("out/samples.npz")
    assert (samples.landmarks.flatten() - 0.5).tolist() == points
    assert (samples.templates.tolist(), samples.column("detector_score")) == (["4"], pytest.approx([0.997]))


def photo(seed):
    buffer = io.BytesIO()
    coarse = np.random.default_rng(seed).integers(0, 255, (6, 6, 3), np.uint8)
    Image.fromarray(coarse).resize((112, 112), Image.Resampling.BICUBIC).save(buffer, "jpeg")
    return buffer.getvalue()


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
@pytest.mark.parametrize("arrays", [False, True])
def test_a_pack_is_read_however_it_was_pickled(protocol, arrays, tmp_path):
    images, same = [photo(seed) for seed in range(4)], [True, False]
    content = ([np.frombuffer(each, np.uint8) for each in images], [*np.array(same)]) if arrays else (images, same)
    (tmp_path / "a.bin").write_bytes(pickle.dumps(content, protocol))
    pack = read_pack(tmp_path / "a.bin")
    assert (pack.images, pack.genuine.tolist()) == (images, same)


def test_a_pack_of_python_2_holds_its_images_as_strings(tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\x80\x02](U\x02\xff\xd8U\x01\x89e]\x88a\x86.")
    assert read_pack(tmp_path / "a.bin").images == [b"\xff\xd8", b"\x89"]


def test_a_pack_gives_both_images_and_trials(qfr, evaluate):
    images = [photo(seed) for pair in range(20) for seed in (pair, pair + 100 * (pair % 2))]
    Path("pack.bin").write_bytes(pickle.dumps((images, [True, False] * 10)))
    qfr("embed", "data.path=pack.bin", "embedder=pixels", "out=out")
    pixels = Samples.load("out/samples.npz")
    Samples(pixels.embeddings).save("own.npz")
    figures = evaluate("data.path=own.npz", "trials=pack.bin")["raw"]
    assert (len(pixels), figures["accuracy"], len(figures["accuracies"])) == (40, 1, 10)


def test_a_pack_that_holds_code_is_refused_without_running_it(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content in ([Hostile()] * 2, [np.array([Hostile()])] * 2):
        (tmp_path / "a.bin").write_bytes(pickle.dumps((content, [True])))
        with pytest.raises(InputError, match="could run code"):
            Samples.load(tmp_path / "a.bin")
    assert not (tmp_path / "ran").exists()


def test_two_networks_are_compared_on_the_same_pairs(qfr, evaluate):
    good, poor = (crowd([4] * 60, noise=noise).replace(names=np.arange(240).astype(str)) for noise in (1.3, 1.35))
    good.save("good.npz"), poor[::-1].replace(subjects=None).save("poor.npz"), poor.save("alone.npz")
    alone = evaluate("data.path=alone.npz", "methods=[raw]")["raw"]
    figures = evaluate("data.path=good.npz", "versus=poor.npz", "methods=[raw]")
    assert figures["raw:poor"]["eer"] == alone["eer"]
    low, high = figures["raw:poor"]["versus"]["interval"]
    # Each rate alone is less sure than their difference.
    assert low < figures["raw:poor"]["versus"]["eer"] < high < low + np.diff(alone["eer_interval"])[0] / alone["eer"]

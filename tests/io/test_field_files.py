"""Files as people in this field save them. Each holds the same faces, or the same pairs."""

import gzip
import json
import pickle
import sqlite3
import warnings
import zipfile

import numpy as np
import pytest
import scipy.io
import torch

from qfr_torch import Comparisons, InputError, Samples, metrics
from qfr_torch.base.errors import Note
from qfr_torch.data.assembly import define_trials
from qfr_torch.io.trial_lists import read_trials
from tests.people.test_clustering import crowd

pytestmark = pytest.mark.filterwarnings("ignore::qfr_torch.base.errors.Note")

X, Y = crowd([3] * 6).embeddings[:, :8].double().numpy().round(3), np.repeat(["ann", "bo", "cy", "di", "ed", "flo"], 3)
FILES = [f"{person}/{person}_{row % 3 + 1:04}.jpg" for row, person in enumerate(Y)]
CAMERAS, IDS = ["door", "desk"] * 9, np.arange(18) // 3 + 7


def lines(*columns, header=None, separator=","):
    """A table whose ``columns`` are lists, or matrices of several."""
    rows = [
        separator.join(str(cell) for part in row for cell in np.atleast_1d(part)) for row in zip(*columns, strict=True)
    ]
    return "\n".join([header] * bool(header) + rows) + "\n"


def titles(stem, count=8):
    return ",".join(f"{stem}{number}" for number in range(count))


@pytest.fixture
def file(tmp_path):
    def write(content, name="file.txt"):
        path = tmp_path / name
        content(path) if callable(content) else path.write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return path

    return write


SAMPLES = {
    "positional.npz": lambda path: np.savez_compressed(path, X[:, None], Y),
    "keyed.npz": lambda path: np.savez(path, boxes=X[:, :4], feats=X, camera=CAMERAS, ids=IDS[:, None]),
    "labels.npz": lambda path: np.savez(path, embeddings=X, labels=IDS),
    "attendance.npz": lambda path: np.savez(path, embeddings=X, names=Y),
    "paths.npz": lambda path: np.savez(path, x=X, paths=FILES),
    "one_hot.npz": lambda path: np.savez(path, X, np.eye(6)[IDS - 7]),
    "by_name.npz": lambda path: np.savez(path, **dict(zip(FILES, X, strict=True))),
    "deepface.csv": lines(FILES, [f'"{row}"' for row in X.tolist()], header="identity,embedding"),
    "lists.csv": lines(Y, [f'"{row}"' for row in X.tolist()], header="who,encoding"),
    "printed.csv": lines(Y, [f'"{np.array2string(row, 30)}"' for row in X], header="subject,embedding"),
    "scalars.csv": lines([f'"{list(row.astype(np.float32))}"' for row in X], Y, header="vector,name"),
    "boxes.csv": lines(FILES, ['"[1, 2, 3, 4]"'] * 18, [f'"{row}"' for row in X.tolist()], header="img,bbox,rep"),
    "pandas.csv": lines(range(18), X, CAMERAS, Y, header=f",{titles('')},camera,who"),
    "stems.csv": lines(IDS, Y, X, header=f"person_id,person,{titles('emb_')}"),
    "typeset.csv": lines(Y, X).replace("-", "−"),
    "dlib.csv": lines(Y, X),
    "numbered.csv": lines(X, IDS),
    "savetxt.txt": lambda path: np.savetxt(path, np.column_stack([IDS, X])),
    "magface.list": lines(FILES, X, separator=" "),
    "windows.tsv": lines([name.replace("/", "\\") for name in FILES], X, separator="\t"),
    "by_name.json": json.dumps({name.split("/")[1]: row for name, row in zip(FILES, X.tolist(), strict=True)}),
    "by_person.json": json.dumps({person: X[person == Y].tolist() for person in Y}),
    "columns.json": json.dumps({"encodings": X.tolist(), "names": Y.tolist()}),
    "records.jsonl": "\n".join(json.dumps({"identity": y, "embedding": x}) for x, y in zip(X.tolist(), Y, strict=True)),
    "facenet.pt": lambda path: torch.save([list(torch.tensor(X)[:, None]), Y.tolist()], path),
    "dictionary.pt": lambda path: torch.save(dict(zip(FILES, torch.tensor(X), strict=True)), path),
}


def assert_the_faces(samples):
    np.testing.assert_allclose(samples.embeddings, X, atol=1e-6)
    assert (np.equal.outer(samples.subjects, samples.subjects) == np.equal.outer(Y, Y)).all()
    assert samples.features is None


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_are_read_by_what_their_columns_hold(name, file):
    with warnings.catch_warnings(record=True, action="always") as said:
        assert_the_faces(Samples.load(file(SAMPLES[name], name)))
    assert [each.category for each in said] == [Note] * (name not in ("printed.csv", "by_person.json"))


@pytest.mark.parametrize(
    "labels",
    [
        lines(FILES, IDS, separator=" "),
        lines(IDS, FILES),
        lines(Y),
        lines(FILES),
        lines(FILES, IDS, header="image identity", separator=" "),
    ],
)
def test_a_bare_array_takes_any_list_of_labels(labels, file):
    assert_the_faces(Samples.load(file(lambda path: np.save(path, X), "bare.npy"), labels=file(labels)))


def test_labels_may_be_an_array_too(file):
    labels = file(lambda path: np.save(path, Y), "y.npy")
    assert_the_faces(Samples.load(file(lambda path: np.save(path, X), "x.npy"), labels=labels))


def test_an_untitled_column_of_a_few_even_numbers_is_the_fold(file):
    assert read_trials(file(lines([3, 3, 4, 4], "abcd", "efgh", SAME, separator=" "))).folds.tolist() == [0, 0, 1, 1]


def test_labels_in_another_order_are_joined_by_name(file):
    named = file(lambda path: np.savez(path, embeddings=X, names=FILES), "named.npz")
    assert (
        Samples.load(named, labels=file(lines(FILES[::-1], Y[::-1], header="name,subject"))).subjects.tolist()
        == Y.tolist()
    )


def test_documented_layouts_keep_their_reading(file):
    measures = Samples.load(file(lines(FILES, Y, X, header=f"name,subject,{titles('q')}")))
    assert (measures.embeddings, measures.features.shape) == (None, (18, 8))
    for title, values in (("camera", Y), ("room", CAMERAS)):
        assert Samples.load(file(lines(values, X, header=f"{title},{titles('embedding_')}"))).subjects is None


@pytest.mark.parametrize(
    ("name", "content", "role", "choice"),
    [
        ("split.npz", lambda path: np.savez(path, X, Y, X[:5], Y[:5]), "embedding", "arr_0"),
        ("two.csv", lines(Y, X, X + 1, header=f"who,{titles('e')},{titles('v')}"), "embedding", "e0..e7"),
        ("people.csv", lines(Y, IDS.clip(8), X, header=f"identity,class,{titles('')}"), "subject", "identity"),
    ],
)
def test_two_readings_are_refused_with_the_option_that_settles_it(name, content, role, choice, file):
    with pytest.raises(InputError, match=f"data.columns.{role}="):
        Samples.load(file(content, name))
    assert_the_faces(Samples.load(file(content, name), columns={role: choice}))


A, B, SAME, SCORES = ["1", "1", "2", "3"], ["11", "12", "12", "14"], [1, 0, 1, 0], [0.5, -0.25, 0.75, 0.125]
WORDS = ["target", "nontarget"] * 2


@pytest.mark.parametrize(
    "text",
    [
        lines(A, B, SAME, SCORES, separator=" "),
        lines(A, B, SCORES, WORDS, separator=" "),
        lines(SCORES, SAME, A, B),
        lines(
            range(4),
            [f"{a}.jpg" for a in A],
            [f"{b}.jpg" for b in B],
            ["Yes", "No"] * 2,
            SCORES,
            header=",file_x,file_y,Decision,cosine",
        ),
        lines(A, B, SCORES, ["TRUE", "FALSE"] * 2, header="id1,id2,similarity,is_same"),
    ],
)
def test_scores_are_read_in_any_order(text, file):
    read = Comparisons.load(file(text))
    names = [
        [name.removesuffix(".jpg") for name in side.names[rows]]
        for side, rows in zip((read.probes, read.gallery), read.pairs, strict=True)
    ]
    assert (names, read.labels.tolist(), read.scores.tolist()) == ([A, B], SAME, [SCORES])


def test_ijbs_pairs_are_not_read_label_first(file):
    trials = read_trials(file("".join(f"1 {11065 + n} 1\n" for n in range(500)) + "2 11065 0\n"))
    assert (trials.probes.names.tolist(), trials.labels.sum()) == (["1", "2"], 500)


@pytest.mark.parametrize(
    ("text", "role", "choice"),
    [
        (lines(SAME, SCORES, SCORES[::-1], header="same,vgg,facenet"), "score", "vgg"),
        (lines(["A", "B"] * 2, SCORES, header="kind,score"), "genuine", "A"),
        (lines([0, 1] * 2, SCORES, header="is_impostor,score"), "genuine", "0"),
        (lines(["true"] + ["false"] * 3, SCORES, SAME, header="verified,score,actual"), "label", "actual"),
    ],
)
def test_doubtful_scores_are_settled_by_an_option(text, role, choice, file):
    with pytest.raises(InputError, match=f"data.columns.{role}="):
        Comparisons.load(file(text))
    read = Comparisons.load(file(text), columns={role: choice})
    assert (read.labels.tolist(), read.scores.tolist()) == (SAME, [SCORES])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["55%", "7.5 %", ""], [0.55, 0.075, np.nan]),
        (["55 px", "60px", "61"], [55, 60, 61]),
        (["−5°", "3°", "0"], [-5, 3, 0]),
        (["TRUE", "FALSE", "TRUE"], [1, 0, 1]),
        (["#DIV/0!", "#DIV/0!", "3"], [np.nan, np.nan, 3]),
    ],
)
def test_a_measure_is_read_as_a_spreadsheet_shows_it(cells, values, file):
    table = file(lines("abc", cells, header="name,size"))
    for samples in Samples.load(table), Samples.load(file("name\na\nb\nc\n", "names.csv"), features=table):
        np.testing.assert_allclose(samples.features[:, 0], values, rtol=1e-6)


@pytest.mark.parametrize("cells", [["5 px", "3 mm"], ["55%", "55"]])
def test_a_measure_in_two_units_is_refused(cells, file):
    with pytest.raises(InputError, match="line 3"):
        Samples.load(file(lines("ab", cells, header="name,size")))


@pytest.mark.parametrize("text", ["a,b,c\n0.9,0.1,0.2\n0.3,0.8,0.1\n", "p1,p2,p3\n90,10,20\n30,80,10\n"])
def test_a_matrix_without_row_labels_is_refused(text, file):
    with pytest.raises(InputError, match="first column of labels"):
        Comparisons.load(file(text))


def test_totals_are_no_people(file):
    with pytest.warns(Note, match="sums up"):
        read = Comparisons.load(file(",a,b,Total\na,1,2,3\nb,3,4,7\nTotal,4,6,10\n"))
    assert read.scores.tolist() == [[[1, 2], [3, 4]]]


def test_two_peoples_first_photos_do_not_share_a_row(file):
    samples = file(lambda path: np.savez(path, names=["1.jpg"] * 2, subjects=["ann", "bo"]), "s.npz")
    with pytest.raises(InputError, match="one row for several images"):
        Samples.load(samples, features=file("name,blur\n1.jpg,5\n"))
    joined = Samples.load(samples, features=file("subject,name,blur\nbo,1.jpg,7\nann,1.jpg,5\n"))
    assert joined.features.tolist() == [[5], [7]]


def test_an_accent_in_either_unicode_form_is_one_person(file):
    one, two = "Jos\u00e9", "Jose\u0301"
    assert Samples(subjects=[one, two]).numbered().tolist() == [0, 0]
    assert define_trials(None, Comparisons.load(file(f"{one} {two} x 0.9\n{one} bo x 0.1\n"))).counts() == (1, 1)


def test_ofiq_ends_only_its_header_in_a_separator_and_cuts_an_unreadable_images_row_short(file):
    text = "Filename;Blur;Size;Blur.scalar;Size.scalar;assessment_time_in_ms;\na.png;0.5;0.6;61;62;793\nbad.png;;;0\n"
    features = Samples.load(file("name\na\nbad\n", "names.csv"), features=file(text)).features
    np.testing.assert_array_equal(features, [[61, 62], [np.nan, np.nan]])


def spreadsheet(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("[Content_Types].xml", "")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda path: scipy.io.savemat(path, {"X": X}, appendmat=False), "MATLAB file.*loadmat"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5 file.*h5py"),
        (pickle.dumps({"a": X}), "pickle.*pickle.load"),
        (spreadsheet, "spreadsheet.*read_excel"),
        (lambda path: sqlite3.connect(path).execute("create table a (b)").connection.close(), "SQLite"),
        (X.astype(np.float32).tobytes(), "binary.*fromfile"),
    ],
)
def test_a_binary_file_is_named_with_the_line_that_converts_it(content, words, file):
    path = file(content, "faces.dat")
    for reader in (Samples.load, Comparisons.load, read_trials):
        with pytest.raises(InputError, match=words):
            reader(path)


@pytest.mark.parametrize(
    ("name", "content", "read"),
    [
        ("bomb.gz", lambda path: path.write_bytes(gzip.compress(b"1 0.5\n" * 2**21) * 8), Comparisons.load),
        ("bomb.npz", lambda path: np.savez_compressed(path, embeddings=np.zeros((2**20, 80), np.int8)), Samples.load),
        ("counts", "1e9\n5e8\n7\n", lambda path: Comparisons.load(genuine=path, impostor=path, histogram=True)),
        ("long.csv", "name,blur\n" + "x" * 20_000 + ",1\nb,2\n", Samples.load),
        ("long.txt", "x" * 20_000 + " b target\na b nontarget\n", read_trials),
        ("long.json", json.dumps({"x" * 20_000: [0.5] * 8}), Samples.load),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_an_oversized_input_is_refused_in_a_short_line(name, content, read, file):
    with pytest.raises(InputError, match=r"over (the limit|[\d,]+ bytes)") as refusal:
        read(file(content, name))
    assert len(str(refusal.value)) < 400


@pytest.mark.parametrize(
    ("options", "eer"),
    [
        *((f"data.path={name}", None) for name in ("positional.npz", "names_are_people.npz", "list_cell.csv")),
        *((f"data.path={name}", None) for name in ("pandas_numbered.csv", "blank_parted.list", "faces.json")),
        ("data.path=bare.npy data.labels=identity.txt", None),
        ("data.path=good.npz data.features=ofiq.csv", None),
        *((f"data.path=good.npz trials={name}", 0.1667) for name in ("control_pairs.txt", "pairs_no_counts.txt")),
        *((f"data.path=good.npz trials={name}", 0.1667) for name in ("two_line_pairs.txt", "yes_no_pairs.csv")),
        ("data.scores=a_b_label_score.txt", 0.1667),
        ("data.scores=a_b_score.txt trials=a_b_trials.txt", 0.1667),
    ],
)
def test_the_research_datas_examples_give_their_results(options, eer, real_data):
    given = {name: real_data.parent / "inputs" / value for name, value in (each.split("=") for each in options.split())}
    tables = {"labels": given.get("data.labels"), "features": given.get("data.features")}
    samples = Samples.load(given["data.path"], **tables) if "data.path" in given else None
    scores = Comparisons.load(given["data.scores"]) if "data.scores" in given else None
    trials = define_trials(samples, scores, read_trials(given["trials"]) if "trials" in given else None)
    pairs = trials.sample(2000, 2000)
    if samples is not None:
        pairs = pairs.scored(torch.cosine_similarity(*trials.samples.embeddings[pairs.rows.T]))
    if eer is None:
        plain = np.load(real_data.parent / "inputs" / "good.npz")
        units, upper = torch.nn.functional.normalize(torch.tensor(plain["embeddings"])), np.triu_indices(48, 1)
        cosines, same = (units @ units.T)[upper], np.equal.outer(plain["subjects"], plain["subjects"])[upper]
        eer = metrics.eer(cosines[same], cosines[~same])
    assert metrics.eer(*pairs.classes) == pytest.approx(eer, abs=1e-4)

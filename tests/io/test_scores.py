import gzip
import tarfile

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_curve

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError
from qfr_torch.io.scores import read_scores
from qfr_torch.io.trial_lists import read_trials

NAN = float("nan")


@pytest.fixture
def file(tmp_path):
    def write(text, name="scores.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def assert_scores(comparisons, values):
    torch.testing.assert_close(comparisons.scores, torch.tensor(values, dtype=torch.float64), equal_nan=True)


def pairs(comparisons, column="names"):
    probes, gallery = (getattr(side, column) for side in (comparisons.probes, comparisons.gallery))
    return [(probes[probe], gallery[entry]) for probe, entry in comparisons.pairs.T.tolist()]


@pytest.mark.parametrize(
    ("name", "genuine", "impostor", "failures", "eer"),
    [
        ("scores/dev-1.txt", 451, 495, 54, 0.062355),
        ("scores/test-1.txt", 473, 479, 48, 0.060927),
        ("scores/dev-4col.txt", 390, 520, 0, 0.066987),
        ("scores/dev-5col.txt", 390, 520, 0, 0.066987),
        ("scores/dev-4col.tar.gz", 390, 520, 0, 0.066987),
        ("scores/test-4col.txt", 390, 520, 0, 0.043910),
        ("scores/scores-cmc-4col.txt", 100, 1900, 0, 0.080000),
        ("bssr1/face-C.csv", 517, 266_772, 0, 0.044480),
        ("bssr1/face-G.csv", 517, 266_772, 0, 0.058027),
        ("bssr1/finger-left.csv", 517, 266_772, 0, 0.085131),
        ("bssr1/finger-right.csv", 517, 266_772, 0, 0.050406),
    ],
)
def test_real_files_give_their_published_counts_and_error_rates(name, genuine, impostor, failures, eer, real_data):
    read = read_scores(real_data / name)
    scores = read.scores.flatten().numpy()
    labels = (read.probes.names[:, None] == read.gallery.names).ravel() if read.labels is None else read.labels.numpy()
    labels, scores = labels[~np.isnan(scores)], scores[~np.isnan(scores)]
    assert (labels.sum(), (~labels).sum(), read.scores.isnan().sum()) == (genuine, impostor, failures)
    fmr, tmr, _ = roc_curve(labels, scores, drop_intermediate=False)
    closest = np.abs(fmr + tmr - 1).argmin()
    assert (fmr[closest] + 1 - tmr[closest]) / 2 == pytest.approx(eer, abs=1e-6)


def test_a_matrix_gives_names_on_both_sides(file):
    read = read_scores(file("image,001,1,NA\nb,1,-1,3\na,,inf,1e300\n"), missing=-1, distance=True)
    assert_scores(read, [[[-1, NAN, -3], [NAN, NAN, -1e300]]])
    assert (read.probes.names.tolist(), read.gallery.names.tolist()) == (["b", "a"], ["001", "1", "NA"])
    assert (read.probes.subjects, read.pairs, read.labels) == (None, None, None)
    assert (read.matchers, read.missing_was, read.negated) == (("scores",), -1, True)


def test_a_matrix_may_have_very_long_rows(file):
    labels = [f"{column:0>500}" for column in range(300)]
    read = read_scores(file("Scores; all\n" + ",".join(["", *labels]) + "\na" + ",0.5" * 300 + "\nb" + ",1" * 300))
    assert read.gallery.names.tolist() == labels


def test_bob_probes_that_are_all_called_x_keep_their_people(file):
    read = read_scores(file("ann ann x 1\nann bob x 2\nbob ann x 3\nann ann x 4\n"))
    assert pairs(read, "subjects") == [("ann", "ann"), ("bob", "ann"), ("ann", "bob"), ("ann", "ann")]
    assert read.labels.tolist() == [True, False, False, True]


@pytest.mark.parametrize(
    "text",
    [
        "7 m7 8 s8/1 1\n7 m7 7 s7/1 2\n07 m07 7 s7/1 3\n",
        "score,probe_key,probe_subject_id,bio_ref_subject_id,bio_ref_template_id\n"
        "1,s8/1,8,7,m7\n2,s7/1,7,7,m7\n3,s7/1,7,07,m07\n",
    ],
)
def test_bob_names_its_probes_and_models(text, file):
    read = read_scores(file(text))
    assert pairs(read) == [("s8/1", "m7"), ("s7/1", "m7"), ("s7/1", "m07")]
    assert pairs(read, "subjects") == [("8", "7"), ("7", "7"), ("7", "07")]
    assert read.labels.tolist() == [False, True, False]
    assert_scores(read, [[1, 2, 3]])


@pytest.mark.parametrize(
    "text",
    [
        "probe,gallery,label,score,match\n0,1,1,0.5,false\n0,2,0,,true\n",
        "label,score\n1,0.5\n0,\n",
        "label,score,match\n1,0.5,0\n0,,1\n",
        "score,label\n0.5,target\nNaN,nontarget\n",
    ],
)
def test_a_label_column_is_read_by_its_name(text, file):
    read = read_scores(file(text))
    assert_scores(read, [[0.5, NAN]])
    assert read.labels.tolist() == [True, False]


def test_pyeer_scores_are_the_last_field_of_each_line(file):
    read = read_scores(genuine=file("a.png 3\nAnn Lee.png 4\nb.png 5\n", "g"), impostor=file("0.5\n", "i"))
    assert_scores(read, [[3, 4, 5, 0.5]])
    assert read.labels.tolist() == [True, True, True, False]


def test_a_histogram_counts_scores_from_zero(file):
    genuine = file("3\n", "g")
    assert_scores(read_scores(genuine=genuine, impostor=file("2\n0\n1\n"), histogram=True), [[3, 0, 0, 2]])
    with pytest.raises(InputError, match=r"0\.5 is not a count"):
        read_scores(genuine=genuine, impostor=file("2\n0.5\n"), histogram=True)
    with pytest.raises(InputError, match="over the limit"):
        read_scores(genuine=genuine, impostor=file("1e15\n"), histogram=True)


def test_an_irregular_line_far_down_is_read_or_named(file):
    regular = "1 0.5\n-1 0.25\n" * 500
    assert read_scores(file(regular + " -1 \t 7\n")).scores[0, -1] == 7
    for last in "-1\n", "-1 0.5 3\n", "2 0.5\n", "-1 0,5\n":
        with pytest.raises(InputError, match="line 1001"):
            read_scores(file(regular + last))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\n-1 0.5\n1 0.25\n", "line 1: the other rows have 2 cells"),
        ("1 oops\n-1 0.5\n1 0.25\n", "line 1: 'oops'"),
        ("0.5\n0.25\n", "data.genuine="),
        ("0.1,0.2,0.3,0.4\n0.5,0.6,0.7,0.8\n", "matrix without labels"),
        ("a,0.1,0.2\nb,0.3,0.4\n", "first row of labels"),
        ("a,b\na,1,2\nb,3,4\n", "corner cell"),
        ("left,right\na,x\n", "no known form"),
    ],
)
def test_a_doubtful_file_is_refused(text, message, file):
    with pytest.raises(InputError, match=message):
        read_scores(file(text))


@pytest.mark.parametrize("options", [{}, {"genuine": __file__}, {"paths": __file__, "impostor": __file__}])
def test_scores_come_in_one_of_two_ways(options):
    with pytest.raises(InputError, match="either with"):
        read_scores(**options)


def test_packed_files_are_read_up_to_a_limit(file, tmp_path, monkeypatch):
    plain = file("1 0.5\n-1 0.25\n")
    (tmp_path / "s.txt.gz").write_bytes(gzip.compress(plain.read_bytes()))
    for name, members in ("s.tgz", ["._a", "a"]), ("two.tgz", ["a", "b"]):
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            for member in members:
                archive.add(plain, member)
    with pytest.raises(InputError, match="exactly one file"):
        read_scores(tmp_path / "two.tgz")
    packed = [tmp_path / "s.txt.gz", tmp_path / "s.tgz"]
    assert_scores(read_scores(packed), [[0.5, 0.25]] * 2)
    monkeypatch.setattr(limits, "PACKED_TEXT_BYTES", 10)
    for path in packed:
        with pytest.raises(InputError, match="unpacks to over the limit"):
            read_scores(path)


def test_matrices_are_aligned_by_label(file):
    read = read_scores([file(",a,b\na,1,2\nb,3,4\n", "face.csv"), file(",c,a\nb,5,6\n", "finger.csv")])
    assert (read.matchers, read.gallery.names.tolist()) == (("face", "finger"), ["a", "b", "c"])
    assert_scores(read, [[[1, 2, NAN], [3, 4, NAN]], [[NAN, NAN, NAN], [6, NAN, 5]]])


def test_a_list_is_aligned_with_a_matrix(file):
    read = read_scores([file("probe,gallery,score\nb,c,7\na,b,8\n", "x/s.csv"), file(",a,b\na,1,2\n", "y/s.csv")])
    assert (read.matchers, pairs(read)) == (("x/s", "y/s"), [("b", "c"), ("a", "b"), ("a", "a")])
    assert_scores(read, [[7, 8, NAN], [NAN, 2, 1]])


def test_repeated_trials_are_aligned_in_their_order(file):
    read = read_scores([file("a a x 1\na b x 2\na a x 3\n", "1"), file("a a x 4\na a x 5\na b x 6\n", "2")])
    assert_scores(read, [[1, 2, 3], [4, 6, 5]])
    assert pairs(read, "subjects") == [("a", "a"), ("b", "a"), ("a", "a")]
    assert read.labels.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("1 1\n-1 2\n", "-1 1\n1 2\n", "different trials"),
        (",a\na,1\n", ",b\nb,1\n", "shares no label"),
        ("probe,gallery,label,score\na,b,1,2\n", "probe,gallery,label,score\na,b,0,2\n", "labels a pair otherwise"),
    ],
)
def test_files_that_do_not_belong_together_are_not_fused(first, second, message, file):
    with pytest.raises(InputError, match=message):
        read_scores([file(first, "1"), file(second, "2")])


@pytest.mark.parametrize(
    ("text", "names", "labels"),
    [
        ("gallery,probe\na,b\nc,b\n", [("b", "a"), ("b", "c")], None),
        ("a b\nc b\n", [("a", "b"), ("c", "b")], None),
        ("1 a/1.wav a/2.wav\n0 a/1.wav 1\n", [("a/1.wav", "a/2.wav"), ("a/1.wav", "1")], [True, False]),
        ("0 1 nontarget\n1 1 target\n", [("0", "1"), ("1", "1")], [False, True]),
        ("0 5 7\n1 5 6\n", [("5", "7"), ("5", "6")], [False, True]),
        ("a 5 0\nb 6 1\n", [("a", "5"), ("b", "6")], [False, True]),
        ("1\nA\t1\t12\nA\t1\tB\t2\n", [("A/A_0001", "A/A_0012"), ("A/A_0001", "B/B_0002")], [True, False]),
    ],
)
def test_trial_lists(text, names, labels, file):
    trials = read_trials(file(text))
    assert (pairs(trials), trials.scores.shape) == (names, (0, 2))
    assert (None if trials.labels is None else trials.labels.tolist()) == labels


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\nA 1 2\nB 1 2\nA 1 B\n", "line 4: not 'name i j'"),
        ("1 2\nA 1\nA 1 2\nB 1 2\n", "line 2: not 'name i j'"),
        ("a b target\n" * 20 + "a b maybe\n", "line 21: column 3 is no label"),
        ("probe\na\n", "no known trial list"),
    ],
)
def test_a_faulty_trial_list_is_refused(text, message, file):
    with pytest.raises(InputError, match=message):
        read_trials(file(text))

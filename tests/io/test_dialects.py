"""Every reader of tables gives one result however the table was saved, and never fails but with an InputError."""

import io
import re
import tarfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qfr_torch.base.errors import InputError
from qfr_torch.data.samples import Samples
from qfr_torch.io.samples import read_samples
from qfr_torch.io.scores import read_scores
from qfr_torch.io.trial_lists import read_trials


def as_features(path):
    np.savez(path.with_name("named.npz"), names=["a", "b", "José"])
    return read_samples(path.with_name("named.npz"), features=path)


def as_labels(path):
    np.save(path.with_name("bare.npy"), np.eye(3))
    return read_samples(path.with_name("bare.npy"), labels=path)


def as_two_lists(path):
    return read_scores(genuine=path, impostor=path)


def as_histogram(path):
    return read_scores(genuine=path, impostor=path, histogram=True)


# Each form's reader, its usual separator, whether its header is made of keywords, and its rows.
FORMS = {
    "samples": (read_samples, ",", True, "name,subject,embedding_0,embedding_1|a,001,0.5,-1.25|b,1,2,3.5|c,NA,1e-3,0"),
    "features": (as_features, ",", True, "name,yaw,blur|b,0.5,1|a,-0.25,|José,1234.5,3"),
    "labels": (as_labels, ",", True, "name,subject|a,001|b,1|c,NA"),
    "matrix": (read_scores, ",", False, ",001,1,NA|001,0.9,0.25,-0.5|1,0.125,1234.5,|NA,0.2,0.4,7"),
    "pairs": (read_scores, ",", True, "probe,gallery,score|a,b,0.5|a,Ann Lee,-0.25|b,José,nan"),
    "bob csv": (read_scores, ",", True, "probe_subject_id,bio_ref_subject_id,score|001,001,0.5|1,001,-2|NA,1,1.75"),
    "bob 2": (read_scores, " ", False, "1,0.5|-1,-0.25|-1,nan|1,12.75"),
    "bob 4": (read_scores, " ", False, "001,001,x,0.5|001,1,x,-0.25|NA,NA,x,3"),
    "bob 5": (read_scores, " ", False, "3,m,3,s3/1,0.5|3,m,4,s4/1,-0.25|4,n,4,s4/1,3"),
    "pyeer": (as_two_lists, " ", False, "0.5|-0.25|12.75"),
    "named pyeer": (as_two_lists, " ", False, "a,b,0.5|a,c,-0.25|b,c,12.75"),
    "trials": (read_trials, ",", True, "probe,gallery,label|a,b,1|a,001,0|1,NA,0"),
    "voxceleb": (read_trials, " ", False, "1,a/1.wav,a/2.wav|0,a/1.wav,b/1.wav|0,c/1.wav,b/1.wav"),
    "kaldi": (read_trials, " ", False, "a,b,target|a,c,nontarget|b,c,nontarget"),
    "lfw": (read_trials, "\t", False, "1,2|Ann,1,2|Bo,1,3|Ann,1,Bo,2|Ann,2,Cy,1"),
}


def saved(rows, separator, end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def each(rows, change):
    return [[change(cell) for cell in row] for row in rows]


def decimal_commas(rows):
    return each(rows, lambda cell: re.sub(r"(\d)\.(\d)", r"\1,\2", cell))


DIALECTS = {
    "bom": lambda rows, sep: "\ufeff" + saved(rows, sep),
    "crlf": lambda rows, sep: saved(rows, sep, "\r\n"),
    "no last newline": lambda rows, sep: saved(rows, sep).removesuffix("\n"),
    "tabs": lambda rows, sep: saved(rows, "\t"),
    "semicolons": lambda rows, sep: saved(rows, ";"),
    "semicolons and decimal commas": lambda rows, sep: saved(decimal_commas(rows), ";"),
    "quotes": lambda rows, sep: saved(each(rows, '"{}"'.format), sep),
    "quoted decimal commas": lambda rows, sep: saved(each(decimal_commas(rows), '"{}"'.format), sep),
    "padding": lambda rows, sep: saved(rows, sep + " "),
    "blank rows": lambda rows, sep: "\n" + saved(rows, sep, "\n\n") + "  \n",
    "empty cells as blank rows": lambda rows, sep: saved([rows[0], [""] * len(rows[-1]), *rows[1:]], sep),
    "title": lambda rows, sep: "Results of the trial, by site\n\n" + saved(rows, sep),
    "padded title": lambda rows, sep: saved([["Results"] + [""] * (len(rows[-1]) - 1), *rows], sep),
    "padding and quotes": lambda rows, sep: saved(each(rows, '"{}"'.format), sep + " "),
    "empty last column": lambda rows, sep: saved(rows, sep, sep + "\n"),
}


def rows_of(form):
    return [row.split(",") for row in FORMS[form][3].split("|")]


def content(result):
    """A result as text, in which NaN equals NaN."""
    if isinstance(result, Samples):
        parts = [result.names, result.subjects, result.embeddings, result.features, result.feature_names]
    else:
        sides = [side and content(side) for side in (result.probes, result.gallery)]
        parts = [result.scores, result.pairs, result.labels, *sides]
    return repr([part.tolist() if hasattr(part, "tolist") else part for part in parts])


def read(form, text, folder):
    (folder / "table.txt").write_bytes(text.encode())
    return content(FORMS[form][0](folder / "table.txt"))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("form", FORMS)
def test_the_dialect_changes_nothing(form, dialect, tmp_path):
    rows, separator = rows_of(form), FORMS[form][1]
    assert read(form, DIALECTS[dialect](rows, separator), tmp_path) == read(form, saved(rows, separator), tmp_path)


@pytest.mark.parametrize("form", [form for form in FORMS if FORMS[form][2]])
def test_the_case_of_the_header_changes_nothing(form, tmp_path):
    header, *rows = rows_of(form)
    shouted = [name.upper() for name in header]
    assert read(form, saved([shouted, *rows], ","), tmp_path) == read(form, saved([header, *rows], ","), tmp_path)


@pytest.mark.parametrize("form", [form for form in FORMS if FORMS[form][2]])
def test_a_title_may_fill_several_cells_above_a_header(form, tmp_path):
    rows = rows_of(form)
    title = ["Exported", "2024", *[""] * (len(rows[0]) - 2)]
    assert read(form, saved([title, *rows], ","), tmp_path) == read(form, saved(rows, ","), tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_lines_that_end_in_cr_alone_are_not_taken_for_one(form, tmp_path):
    with pytest.raises(InputError, match="CR alone"):
        read(form, saved(rows_of(form), FORMS[form][1], "\r"), tmp_path)


@pytest.mark.parametrize("form", ["bob 2", "bob 4", "named pyeer"])
def test_blanks_go_with_decimal_commas_and_with_comments(form, tmp_path):
    rows = rows_of(form)
    plain = read(form, saved(rows, " "), tmp_path)
    assert read(form, saved(decimal_commas(rows), " "), tmp_path) == plain
    assert read(form, saved([rows[0], ["#" + rows[1][0], *rows[1][1:]], *rows[1:]], " "), tmp_path) == plain


READERS = [read_samples, as_features, as_labels, read_scores, as_two_lists, as_histogram, read_trials]
PIECES = [*'\n\n\n,,; \t"#\r\0-.01a', "0.5", "nan", "1e999", "probe", "gallery", "score", "name", "path", "embedding_0"]


def packed(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def tarred(buffer):
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        member = tarfile.TarInfo("scores.txt")
        member.size = 6
        archive.addfile(member, io.BytesIO(b"1 0.5\n"))


@st.composite
def damaged(draw, originals):
    data = bytearray(draw(st.sampled_from(originals)))
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(data)))
        piece = draw(st.binary(max_size=2) | st.sampled_from(PIECES).map(str.encode))
        data[start : start + draw(st.sampled_from([0, 1, len(piece), 9]))] = piece
    return bytes(data)


def assert_result_or_one_line(reader, path):
    message = ""
    try:
        reader(path)
    except InputError as error:
        message = str(error)
    assert "\n" not in message


TEXT = st.one_of(
    st.binary(max_size=40),
    st.lists(st.sampled_from(PIECES), max_size=25).map(lambda pieces: "".join(pieces).encode()),
    damaged([saved(rows_of(form), FORMS[form][1]).encode() for form in FORMS]),
)
FRAME = pl.DataFrame({"name": ["a", "b"], "embedding": [[1.0, 2.0], [3.0, 4.0]]})
BINARY = {
    "npy": (read_samples, packed(lambda file: np.save(file, np.eye(2)))),
    "npz": (read_samples, packed(lambda file: np.savez(file, embeddings=np.eye(2), names=["a", "b"]))),
    "parquet": (read_samples, packed(FRAME.write_parquet)),
    "tar": (read_scores, packed(tarred)[:1024]),
}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(data=TEXT)
def test_any_text_gives_a_result_or_an_input_error(data, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "arbitrary.txt"
    path.write_bytes(data)
    for reader in READERS:
        assert_result_or_one_line(reader, path)


@pytest.mark.parametrize("suffix", BINARY)
@settings(max_examples=100, derandomize=True, deadline=None)
@given(data=st.data())
def test_any_binary_file_gives_a_result_or_an_input_error(suffix, data, tmp_path_factory):
    reader, original = BINARY[suffix]
    path = tmp_path_factory.getbasetemp() / f"arbitrary.{suffix}"
    path.write_bytes(data.draw(st.binary(max_size=40) | damaged([original])))
    assert_result_or_one_line(reader, path)

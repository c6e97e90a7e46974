import csv

import numpy as np
import pytest
import torch

from qfr_torch.base.errors import InputError
from qfr_torch.data.names import locate
from qfr_torch.data.samples import Samples
from qfr_torch.io.samples import read_samples
from qfr_torch.io.scores import read_scores
from qfr_torch.io.writing import write_table

SAMPLES = Samples(names=["Ann_Lee/Ann_Lee_0001", "s1/1", "s2/1", "Bo_0002", "001", "1", "Jose\u0301/a", "v1.2"])


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("s2/1", 2),
        ("s2/1.PGM", 2),
        (r".\s1\1.pgm", 1),
        ("/data/orl/s2/1.pgm", 2),
        ("Ann_Lee_0001", 0),
        ("Bo/Bo_0002", 3),
        ("001", 4),
        ("1", 5),
        ("Jos\u00e9/a", 6),
        ("v1.2.jpg", 7),
    ],
)
def test_a_name_is_found_in_the_spellings_that_lists_use(name, row):
    assert locate([name], SAMPLES, "list").tolist() == [row]


@pytest.mark.parametrize(
    ("name", "known", "message"),
    [
        ("01", ["1", "001"], "no image named '01'"),
        ("s3/1", ["s1/1"], "no image named 's3/1'"),
        ("1.pgm", ["s1/1", "s2/1"], "could be any of 's1/1', 's2/1'"),
        ("a", ["a", "a"], "could be any of"),
    ],
)
def test_an_unknown_or_ambiguous_name_is_refused(name, known, message):
    with pytest.raises(InputError, match=f"pairs.txt: .*{message}"):
        locate([name], Samples(names=known), "pairs.txt")


def test_two_images_in_different_folders_are_never_taken_for_one():
    with pytest.raises(InputError, match="'ann/1', 'bob/1' both"):
        locate(["ann/1", "bob/1"], Samples(names=["1", "2"]), "pairs.txt")


NAMES = ["=1+1", "+a", "-b", "@c", "'=d", "'e", 'say "f", g', '"h"', "001", "NA", "é<i>"]


def test_a_written_name_is_no_formula_and_a_number_is_untouched(tmp_path):
    values = torch.linspace(-1, 9, len(NAMES))
    values[1] = torch.nan
    write_table(tmp_path / "t.csv", {"name": NAMES, "=value": values, "rank": np.arange(len(NAMES)) - 1})
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "'=value", "rank"]
    assert rows[:3] == [["'=1+1", "-1.0", "-1"], ["'+a", "", "0"], ["'-b", "1.0", "1"]]
    assert not any(row[0].startswith(tuple("=+-@")) for row in rows)
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_written_names_are_read_back_as_they_were(tmp_path):
    write_table(tmp_path / "q.csv", {"name": NAMES, "quality": np.ones(len(NAMES))})
    write_table(tmp_path / "s.csv", {"probe": NAMES, "gallery": NAMES, "score": np.ones(len(NAMES))})
    assert read_samples(tmp_path / "q.csv").names.tolist() == NAMES
    assert read_scores(tmp_path / "s.csv").gallery.names.tolist() == NAMES

import numpy as np
import polars as pl
import pytest
import torch

from qfr_torch import InputError, Samples
from qfr_torch.base import limits
from qfr_torch.io.samples import read_samples

NAN = float("nan")


@pytest.fixture
def table(tmp_path):
    def write(text, name="table [1].csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def assert_values(tensor, values):
    torch.testing.assert_close(tensor, torch.tensor(values, dtype=tensor.dtype), equal_nan=True)


def test_a_table_gives_every_kind_of_column(table):
    samples = read_samples(
        table(
            ",embedding_1,subject,name,role,fold,feature_yaw,tags,embedding_0\n"
            "0,0.5,001,a,Enrol,0,0.25,x;y,1\n"
            "1,,1,b,probe,1,NA,x;y;z,2\n"
            "2,7,NA,c,probe,1,-1,x;y,3\n"
        )
    )
    assert_values(samples.embeddings, [[1, 0.5], [2, NAN], [3, 7]])
    assert_values(samples.features, [[0.25], [NAN], [-1]])
    assert samples.feature_names == ("yaw",)
    assert samples.subjects.tolist() == ["001", "1", "NA"]
    assert samples.roles.tolist() == ["enrol", "probe", "probe"]
    assert samples.failed.tolist() == [False, True, False]
    assert list(samples.extra) == ["tags"]


def test_other_columns_are_numbers_where_that_loses_nothing(table):
    extra = read_samples(table("embedding_0;blur;age;camera;site\n1;0,5;30;001;1\n2;;41;1;x\n")).extra
    assert_values(torch.from_numpy(extra["blur"]), [0.5, NAN])
    assert [extra[name].tolist() for name in ("age", "camera", "site")] == [[30, 41], ["001", "1"], ["1", "x"]]


def test_embedding_columns_go_by_number_not_by_spelling(table):
    numbers = sorted(map(str, range(12)))
    text = ",".join(f"embedding_{number}" for number in numbers) + "\n" + ",".join(numbers)
    assert read_samples(table(text)).embeddings.tolist() == [list(range(12))]


def test_without_embeddings_the_numeric_columns_are_features(table):
    samples = read_samples(table("name,subject,blur,site\na,1,0.5,x\nb,2,0.25,y\n"))
    assert (samples.feature_names, list(samples.extra)) == (("blur",), ["site"])


@pytest.mark.parametrize("kind", [pl.List(pl.Float32), pl.Array(pl.Float64, 2)])
def test_parquet_may_hold_a_list_a_row(kind, tmp_path):
    embedding = pl.Series([None, [1.0, 2.0], [3.0, None]], dtype=kind)
    pl.DataFrame({"Subject": [1, 1, 2], "embedding": embedding}).write_parquet(tmp_path / "t[0].parquet")
    samples = read_samples(tmp_path / "t[0].parquet")
    assert_values(samples.embeddings, [[NAN, NAN], [1, 2], [3, NAN]])
    assert samples.subjects.tolist() == ["1", "1", "2"]


def test_parquet_lists_of_unequal_length_are_refused(tmp_path):
    pl.DataFrame({"embedding": [[1.0, 2.0], [3.0]]}).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match=r"t\.parquet cannot be read"):
        read_samples(tmp_path / "t.parquet")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,embedding_0\na,1\n\nb,oops\n", "line 4: 'oops' in column 2 is not a number"),
        ("name,embedding_0,embedding_1\na,1,2\nb,1\nc,1,2\n", "line 3: the other rows have 3 cells, and this one 2"),
        ("name,embedding_0\na,1\nb,1,2\nc,1\n", "line 3: the other rows have 2 cells, and this one 3"),
        ("name,embedding_0\na,1\n,2\n", "line 3: column 1 is empty"),
        ("name;embedding_0\na;0,5\nb;1.234,5\n", "line 3: '1.234,5'"),
        ("name\tembedding_0\na\t1,234\nb\t987\n", "'1,234' may mark thousands"),
        ("name,embedding_0,embedding_2\na,1,2\n", "embedding_1 is missing"),
        ("name,Name,embedding_0\na,b,1\n", "2 columns are called 'name'"),
        ("role,embedding_0\nenroll,1\n", "did you mean 'enrol'"),
        ('name,embedding\na,"[1, 2, ..., 9]"\n', "line 2: column 2 is not a list of 4 numbers"),
        ("0.5,0.25\n1,2\n", "add a header"),
        ("name,embedding_0\n", "no rows"),
        ("\n", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_place(text, message, table):
    with pytest.raises(InputError, match=rf"table \[1\]\.csv.*{message}"):
        read_samples(table(text))


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("name,embedding_0\nJosé,1\n", encoding="cp1252")
    with pytest.raises(InputError, match="not UTF-8"):
        read_samples(tmp_path / "t.csv")


@pytest.mark.parametrize(("limit", "unit"), [("TABLE_BYTES", "bytes"), ("TABLE_COLUMNS", "columns")])
def test_a_table_over_a_limit_is_refused(limit, unit, table, monkeypatch):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(InputError, match=f"{unit} are over the limit of 1;"):
        read_samples(table("name,embedding_0\na,1\n"))


@pytest.fixture
def named(tmp_path):
    columns = {"names": ["ann/1", "bob/1", "bob/2"], "failures": ["", "", "no face found"]}
    np.savez(tmp_path / "s.npz", **columns, features=[[1, 2], [3, 4], [5, 6]], feature_names=["yaw", "blur"])
    return tmp_path / "s.npz"


def test_features_join_by_name_and_replace_their_namesakes(named, table):
    samples = read_samples(named, features=table("name,yaw,age,site\ncy/1,0,0,x\nbob/1,30,31,y\nann/1,10,,z\n"))
    assert samples.feature_names == ("blur", "yaw", "age")
    assert_values(samples.features, [[2, 10, NAN], [4, 30, 31], [6, NAN, NAN]])


def test_of_ofiq_the_scalar_columns_are_used_and_minus_one_is_missing(named, table):
    text = "Filename;Pose;Pose.scalar;Sharpness.scalar;\nC:\\d\\bob\\1.JPG;0.5;-1;20;\nC:\\d\\ann\\1.png;0.7;80;60;\n"
    samples = read_samples(named, features=table(text))
    assert samples.feature_names[2:] == ("pose", "sharpness")
    assert_values(samples.features[:2, 2:], [[80, 60], [NAN, 20]])


def test_an_image_without_a_row_of_features_is_named(named, table):
    with pytest.raises(InputError, match="no row for 'bob/1'"):
        read_samples(named, features=table("name,age\nann/1,3\n"))


def test_a_row_number_is_no_quality_feature(tmp_path):
    (tmp_path / "images.csv").write_text("ID,photo_id,name,subject,noise\n1,7,a,x,0.5\n2,8,b,y,0.7\n")
    assert Samples.load(tmp_path / "images.csv").feature_names == ("noise",)

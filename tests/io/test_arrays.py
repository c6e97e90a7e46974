import subprocess
import sys

import numpy as np
import pytest
import torch

from qfr_torch.base import limits
from qfr_torch.base.errors import InputError
from qfr_torch.io import arrays
from qfr_torch.io.samples import read_samples

EMBEDDINGS = np.arange(12, dtype=np.float16).reshape(4, 3)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_its_columns_and_keeps_other_keys_of_n_rows(save, tmp_path):
    path = tmp_path / "é, [a]=1.npz"
    save(
        path,
        embeddings=EMBEDDINGS,
        subjects=[7, 7, 8, 8],
        features=np.ones((4, 1)),
        feature_names=["yaw"],
        embedder="sface",
        camera=list("abab"),
        version=3,
        mean=np.zeros(3),
    )
    samples = read_samples(path)
    assert torch.equal(samples.embeddings, torch.from_numpy(EMBEDDINGS))
    assert samples.subjects.tolist() == ["7", "7", "8", "8"]
    assert (samples.feature_names, samples.embedder) == (("yaw",), "sface")
    assert {name: values.tolist() for name, values in samples.extra.items()} == {"camera": list("abab")}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", ["gallery.npy", "gallery.npz"])
def test_a_mapped_array_is_read_rightly_and_never_written_back(name, order, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "MAPPED_BYTES", 0)
    path, values = tmp_path / name, np.asarray(EMBEDDINGS, order=order)
    np.save(path, values) if name.endswith("npy") else np.savez(path, subjects=list("aabb"), embeddings=values)
    before = path.read_bytes()
    embeddings = read_samples(path).embeddings
    assert torch.equal(embeddings, torch.from_numpy(EMBEDDINGS))
    embeddings.zero_()
    assert path.read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs sparse files and /proc")
def test_a_gallery_of_275_gb_stays_on_the_disk_and_numpy_files_load_no_other_reader(tmp_path):
    np.lib.format.open_memmap(tmp_path / "large.npy", "w+", np.float32, (1 << 27, 512))
    np.savez(tmp_path / "small.npz", embeddings=EMBEDDINGS)
    program = """
import sys
from pathlib import Path
from qfr_torch.io.samples import read_samples
resident = lambda: int(Path("/proc/self/statm").read_text().split()[1]) * 4096
before = resident()
large = read_samples("large.npy")
assert large.embeddings[-1].sum() == 0 and resident() - before < 100e6
read_samples("small.npz")
assert not {"polars", "PIL", "torchvision", "cv2"} & set(sys.modules)
"""
    try:
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    finally:
        (tmp_path / "large.npy").unlink()


def test_an_array_takes_its_labels_from_a_table(tmp_path):
    np.save(tmp_path / "e.npy", EMBEDDINGS)
    labels = tmp_path / "labels.csv"
    labels.write_text("Subject\n001\n1\nNA\nAnn Lee\n")
    assert read_samples(tmp_path / "e.npy", labels=labels).subjects.tolist() == ["001", "1", "NA", "Ann Lee"]
    labels.write_text("subject\na\nb\n")
    with pytest.raises(InputError, match="2 rows for 4 embeddings"):
        read_samples(tmp_path / "e.npy", labels=labels)


def test_one_vector_is_one_image(tmp_path):
    np.save(tmp_path / "e.npy", np.ones(5))
    assert read_samples(tmp_path / "e.npy").embeddings.shape == (1, 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"embeddings": EMBEDDINGS, "names": np.array(list("abcd"), dtype=object)}, "'names' holds pickled objects"),
        ({"arr_0": EMBEDDINGS}, "no array of embeddings.*arr_0"),
        ({"embeddings": EMBEDDINGS, "subjects": [1, 2]}, "subjects has 2"),
        ({"embeddings": np.empty((0, 3))}, "no rows"),
    ],
)
def test_a_faulty_archive_is_named_with_its_fault(content, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **content)
    with pytest.raises(InputError, match=rf"bad\.npz.*{message}"):
        read_samples(tmp_path / "bad.npz")


def test_a_file_cut_short_or_absent_is_refused(tmp_path):
    path = tmp_path / "e.npy"
    with pytest.raises(InputError, match="no such file"):
        read_samples(path)
    np.save(path, EMBEDDINGS)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="cut short"):
        read_samples(path)


def test_only_a_compressed_archive_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 100)
    np.savez(tmp_path / "plain.npz", embeddings=EMBEDDINGS)
    np.savez_compressed(tmp_path / "packed.npz", embeddings=EMBEDDINGS)
    assert len(read_samples(tmp_path / "plain.npz")) == 4
    with pytest.raises(InputError, match="unpacks to over 100 bytes"):
        read_samples(tmp_path / "packed.npz")

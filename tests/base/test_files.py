import pytest

from qfr_torch.base.files import atomic


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    def write(content):
        with atomic(tmp_path / "file") as draft:
            draft.write_bytes(b"half")
            draft.write_bytes(content)

    write(b"whole")
    with pytest.raises(TypeError):
        write(None)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"whole")]

import io
import zipfile

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from qfr_torch import InputError, Verifier
from qfr_torch.numerics.components import PrincipalComponents
from qfr_torch.numerics.state import unfitted
from qfr_torch.quality import SOURCES, QualitySource, Shape
from qfr_torch.quality.sources import procrustes
from qfr_torch.training.options import known_methods

every_method = pytest.mark.parametrize("method", known_methods())


@every_method
def test_saving_and_loading_is_the_identity(fitted, strangers, tmp_path, method):
    verifier = fitted(method)
    verifier.save(tmp_path / "model.pt")
    loaded = Verifier.load(tmp_path / "model.pt")
    assert torch.equal(loaded.score(strangers, verifier.enrol(strangers)), verifier.score(strangers, strangers))
    assert (loaded.threshold(1e-2), loaded.held_out) == (verifier.threshold(1e-2), verifier.held_out)
    assert loaded.calibrated == (method in ("bilinear", "fused", "plda", "qmf") or method.startswith("bn_"))


class Hostile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_bad_model_file_is_refused(fitted, tmp_path):
    path = tmp_path / "model.pt"
    fitted("plda").save(path)
    good, content = path.read_bytes(), torch.load(path, weights_only=True)
    weights = max(zipfile.ZipFile(io.BytesIO(good)).infolist(), key=lambda member: member.file_size)
    flipped = bytearray(good)
    flipped[weights.header_offset + 500] ^= 1
    for write, message in [
        (lambda: path.write_bytes(good[:-100]), "damaged"),
        (lambda: path.write_bytes(flipped), "damaged"),
        (lambda: torch.save(content | {"format": 99}, path), "newer version"),
        (lambda: torch.save(content | {"tensors": {}}, path), "damaged"),
        (lambda: torch.save(content | {"held_out": Hostile(tmp_path / "ran")}, path), "could run code"),
    ]:
        write()
        with pytest.raises(InputError, match=message):
            Verifier.load(path)
    assert not (tmp_path / "ran").exists()


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=8))
def test_any_damage_to_a_model_is_refused_or_harmless(fitted, strangers, tmp_path_factory, place, noise):
    path, verifier = tmp_path_factory.getbasetemp() / "fuzzed.pt", fitted("bn_discrete")
    verifier.save(path)
    content = path.read_bytes()
    place %= len(content)
    path.write_bytes(content[:place] + noise + content[place + len(noise) :])
    try:
        loaded = Verifier.load(path)
    except InputError:
        return
    assert torch.equal(loaded.score(strangers, strangers), verifier.score(strangers, strangers))


def test_a_model_opens_after_an_attribute_is_renamed_and_a_source_added(fitted, strangers, tmp_path, monkeypatch):
    class Renamed(Shape):
        def __init__(self, shape_energy=0.9):
            QualitySource.__init__(self)
            self.target, self.basis = unfitted(), PrincipalComponents(shape_energy)

        def stored(self):
            return {"mean_shape": self.target, "components": self.basis}

        def forward(self, values):
            return self.basis(procrustes(values, self.target).flatten(1))

    verifier = fitted("bilinear")
    verifier.save(tmp_path / "model.pt")
    monkeypatch.setitem(SOURCES, "shape", Renamed)
    monkeypatch.setitem(SOURCES, "another", Renamed)
    assert torch.equal(Verifier.load(tmp_path / "model.pt").score(strangers, strangers), verifier(strangers, strangers))

import numpy as np
import pytest
import torch

from tests.conftest import assert_same


@pytest.mark.parametrize("method", ["bilinear", "plda", "raw"])
def test_exported_vectors_give_the_scores_in_faiss(fitted, strangers, method):
    import faiss

    verifier = fitted(method)
    probes, gallery = (verifier.vectors(strangers, side).numpy() for side in ("probe", "gallery"))
    index = faiss.IndexFlatIP(gallery.shape[1])
    index.add(gallery)
    scores, places = map(torch.from_numpy, index.search(probes, 60))
    assert gallery.shape[1] % 32 == 0
    assert_same(scores, verifier.score(strangers, strangers).gather(1, places))


def test_the_onnx_encoder_gives_the_scores(fitted, strangers, tmp_path):
    import onnxruntime

    from qfr_torch.model.export import export_onnx
    from qfr_torch.model.scorer import Scorer

    verifier = fitted("bilinear")
    export_onnx(Scorer.of(verifier), tmp_path / "encoder.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "encoder.onnx")
    for samples in (strangers, strangers[0]):
        columns = {each.name: getattr(samples, each.name).float().numpy() for each in session.get_inputs()}
        probes, gallery = session.run(["probes", "gallery"], columns)
        assert_same(torch.from_numpy(probes @ gallery.T), verifier.score(samples, samples))
    assert np.isnan(session.run(None, columns | {"embeddings": 0 * columns["embeddings"]})).all()
    assert b".py" not in (tmp_path / "encoder.onnx").read_bytes()

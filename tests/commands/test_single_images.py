import json
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.commands.conftest import table


def test_a_command_refuses_a_method_that_cannot_serve_it(qfr, files, fitted):
    fitted("asnorm").save("model.pt")
    assert "no notion of quality" in qfr("quality", "checkpoint=model.pt", "data.path=faces.npz", fails=True)
    assert "no inner product" in qfr("export", "checkpoint=model.pt", "data.path=faces.npz", fails=True)


@pytest.mark.filterwarnings("ignore:no face")
def test_quality_keeps_names_as_text_and_lists_failures(qfr, files, fitted, strangers):
    names = ["=1+1", "blank", *strangers.names[2:]]
    strangers.replace(names=names, embeddings=strangers.embeddings.index_fill(0, torch.tensor(1), 0)).save("odd.npz")
    qfr("quality", "checkpoint=model.pt", "data.path=odd.npz", "out=out")
    rows = table("out/quality.csv")
    assert list(rows[0])[:3] == ["name", "quality", "pulled_down_by"]
    assert (rows[0]["name"], rows[1]["quality"]) == ("'=1+1", "")
    np.testing.assert_allclose(
        [float(row["quality"]) for row in rows[2:]], fitted("bilinear").quality(strangers)[2:], atol=1e-5
    )
    assert all(float(row[f"effect_of_{row['pulled_down_by']}"]) < 0 for row in rows[2:])
    assert [row["name"] for row in table("out/failures.csv")] == ["blank"]
    qfr("quality", "checkpoint=model.pt", "data.path=faces.npz", "out=out")
    assert not Path("out/failures.csv").exists()


def test_verify_decides_at_the_threshold(qfr, files, fitted, strangers):
    for row in (0, 1, 7):
        strangers[row].save(f"{row}.npz")
    verdicts = [qfr("verify", "checkpoint=model.pt", "probe=0.npz", f"gallery={row}.npz", "fmr=0.01") for row in (1, 7)]
    assert [text.splitlines()[0].split(None, 1)[1] for text in verdicts] == ["match", "no match"]
    verifier = fitted("bilinear")
    for figure in (
        verifier.score_pairs(strangers[0], strangers[1]),
        verifier.threshold(0.01),
        verifier.quality(strangers[1]),
    ):
        assert f"{float(figure):.4f}" in verdicts[0]


def test_verify_gives_one_json_object_at_the_models_own_rate(python, tmp_path, fitted, strangers):
    fitted("bilinear", fmr=0.01).save(tmp_path / "model.pt")
    strangers[0].save(tmp_path / "good.npz")
    strangers[1].replace(failures=["no face found"]).save(tmp_path / "bad.npz")
    ran = python("-m", "qfr_torch", "verify", "checkpoint=model.pt", "probe=bad.npz", "gallery=good.npz", "json=true")
    found = json.loads(ran.stdout)
    assert (found["outcome"], found["score"], found["fmr"]) == ("inconclusive", None, 0.01)
    assert found["reasons"] == ["the probe cannot be used: no face found"]
    assert found["threshold"] == fitted("bilinear", fmr=0.01).threshold(0.01)

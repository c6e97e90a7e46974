"""The contract that every method keeps."""

import io
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from qfr_torch import Comparisons, Gallery, InputError, Samples, Verifier, fit
from qfr_torch.training.recipes import METHODS

every_method = pytest.mark.parametrize("method", METHODS)
ONE_SIDED = {"gd", "ggd", "agd", "gated", "fused"}


def assert_same(found, expected):
    torch.testing.assert_close(found.cpu(), expected.cpu(), atol=1e-3, rtol=0, equal_nan=True, check_dtype=False)


@every_method
def test_scores_are_within_a_thousandth_of_float64_on_any_tile(fitted, strangers, device, method):
    probes, verifier = strangers[:23], fitted(method).to(device)
    gallery = strangers[25::5] if method in ONE_SIDED else strangers[23:]
    expected = fitted(method).double().score(probes, gallery)
    assert expected.isfinite().all()
    for verifier.tile_shape in (None, (1, 1000), (7, 3)):
        assert_same(verifier.score(probes, gallery), expected)
        assert_same(verifier.score(probes, verifier.enrol(gallery)), expected)
        scores, places = verifier.search(probes, gallery, k=4)
        assert_same(scores, expected.topk(4).values)
        assert_same(expected.gather(1, places.cpu()), scores)
        assert_same(verifier.rerank(probes, gallery, torch.arange(len(gallery)).expand(23, -1))[0][:, :4], scores)


@every_method
def test_a_pair_scores_the_same_in_any_batch_and_order(fitted, strangers, method):
    verifier, order = fitted(method), torch.randperm(60, generator=torch.Generator().manual_seed(0))
    probes, gallery = strangers[:30], strangers[30:]
    scores = verifier.score(probes, gallery)
    assert_same(verifier.score(probes[order[order < 30]], gallery), scores[order[order < 30]])
    assert_same(verifier.score(probes, strangers[order])[:, order.argsort()[30:]], scores)
    assert_same(verifier.score_pairs(probes, gallery), scores.diagonal())
    assert_same(verifier.score(probes[4], gallery[9]), scores[4:5, 9:10])
    if method not in ONE_SIDED:
        assert_same(verifier.score(gallery, probes), scores.T)


@every_method
def test_saving_and_loading_is_the_identity(fitted, strangers, tmp_path, method):
    verifier = fitted(method)
    verifier.save(tmp_path / "model.pt")
    loaded = Verifier.load(tmp_path / "model.pt")
    assert torch.equal(loaded.score(strangers, verifier.enrol(strangers)), verifier.score(strangers, strangers))
    assert (loaded.threshold(1e-2), loaded.held_out) == (verifier.threshold(1e-2), verifier.held_out)
    assert loaded.calibrated == (method in ("bilinear", "fused", "plda", "qmf") or method.startswith("bn_"))


@pytest.mark.parametrize("method", ["bilinear", "bn_em", "qmf", "gated"])
def test_the_order_of_the_training_samples_changes_nothing(fitted, faces, method):
    shuffled = faces[np.random.default_rng(0).permutation(len(faces))]
    assert fit(shuffled, method).identity == fitted(method).identity


@every_method
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, 0])
def test_a_bad_embedding_is_named_scores_nan_and_spoils_nothing(fitted, strangers, method, bad):
    verifier, clients = fitted(method), strangers[::5]
    clients = clients.replace(embeddings=clients.embeddings.half())
    broken = clients.replace(embeddings=clients.embeddings.index_fill(0, torch.tensor(2), bad))
    good, probes = np.arange(12) != 2, strangers[1::5]
    with pytest.warns(UserWarning, match=clients.names[2]):
        scores, (_, places), flipped = (
            verifier.score(probes, broken),
            verifier.search(probes, broken, k=12),
            verifier.search(broken, probes),
        )
    assert scores[:, 2].isnan().all()
    assert_same(scores[:, good], verifier.score(probes, clients[good]))
    assert (places[:, -1] == -1).all()
    assert 2 not in places
    assert flipped[0].isnan().all(1).tolist() == (~good).tolist()


@every_method
def test_a_template_is_one_row_and_a_medium_counts_once(fitted, strangers, method):
    verifier, gallery = (
        fitted(method),
        strangers[5:].replace(templates=strangers.subjects[5:], media=strangers.names[5:]),
    )
    repeated = gallery[[*range(len(gallery)), 0, 0, 0, 7]]
    assert verifier.score(strangers[:5], gallery).shape == (5, 11)
    assert_same(verifier.score(strangers[:5], repeated), verifier.score(strangers[:5], gallery))


def test_images_without_a_template_stand_alone(fitted, strangers):
    assert len(fitted("raw").enrol(strangers[::12].replace(templates=["a", "", None, np.nan, "b"]))) == 5


def test_gd_keeps_the_training_rivals_in_a_gallery_of_a_few(fitted, strangers):
    verifier, few = fitted("gd"), strangers[:15:5]
    assert_same(verifier.score(strangers[1:16:5], few).diagonal(), verifier.score_pairs(strangers[1:16:5], few))


def test_the_raw_score_of_templates_is_the_cosine_of_their_means(fitted, strangers):
    templates = strangers.replace(templates=(59 - np.arange(60)) // 5)
    means = torch.nn.functional.normalize(strangers.embeddings.view(12, 5, -1).mean(1))
    assert_same(fitted("raw").score(templates, templates), means @ means.T)


def test_gd_reads_a_gallery_of_clients_against_each_other(fitted, strangers):
    from qfr_torch import GradientDirection

    verifier, probes, clients = fitted("gd"), strangers[1::5], strangers[::5]
    matcher = GradientDirection(verifier.method.matchers[0]["sigma"])
    expected = matcher(verifier.projection(probes.embeddings), verifier.projection(clients.embeddings))
    assert_same(verifier.score(probes, clients), expected)


@pytest.mark.parametrize("matcher", ["euclidean", "nc", "gd", "ggd", "agd"])
def test_the_network_runs_over_any_matcher(fitted, matcher):
    figures = fitted("bn_continuous", matcher=matcher).held_out["methods"]
    assert figures["bn_continuous"]["eer"] < 1.25 * figures[matcher]["eer"] < 0.3


@pytest.mark.parametrize("method", ["bilinear", "gd", "qmf"])
def test_a_gallery_is_saved_added_to_and_forgets_a_person(fitted, strangers, tmp_path, method):
    verifier, clients = fitted(method), strangers[::5]
    gallery = (verifier.enrol(clients[:8]) + verifier.enrol(clients[8:])).without(clients.subjects[3])
    gallery.save(tmp_path / "gallery.pt")
    expected = verifier.score(strangers, clients[np.arange(12) != 3])
    assert_same(verifier.score(strangers, Gallery.load(tmp_path / "gallery.pt")), expected)
    assert clients.subjects[3].encode() not in (tmp_path / "gallery.pt").read_bytes()
    with pytest.raises(InputError, match="not in the gallery"):
        gallery.without(clients.subjects[3])
    nameless = verifier.enrol(clients.replace(names=None, subjects=None))
    with pytest.raises(InputError, match="both galleries have '0'"):
        nameless + nameless
    with pytest.raises(InputError, match="another model"):
        fitted("plda").score(strangers, gallery)


def test_threads_may_share_a_model_and_a_gallery(fitted, strangers):
    verifier = fitted("bilinear")
    gallery = verifier.enrol(strangers[:30]) + verifier.enrol(strangers[30:])
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: verifier.score(strangers[row], gallery), range(60)))
    assert_same(torch.cat(rows), verifier.score(strangers, strangers))


def test_serving_imports_neither_lightning_nor_hydra(fitted, strangers, tmp_path):
    fitted("bilinear").save(tmp_path / "model.pt")
    strangers.save(tmp_path / "faces.npz")
    code = """
import sys
from qfr_torch import Samples, Verifier
verifier, faces = Verifier.load("model.pt"), Samples.load("faces.npz")
verifier.score_pairs(faces, verifier.enrol(faces)), verifier.threshold(1e-2)
print(sorted({"pytorch_lightning", "hydra", "omegaconf", "torchvision", "matplotlib", "polars"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "[]"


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

    from qfr_torch.encoder import export_onnx

    verifier = fitted("bilinear")
    export_onnx(verifier, tmp_path / "encoder.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "encoder.onnx")
    for samples in (strangers, strangers[0]):
        columns = {each.name: getattr(samples, each.name).float().numpy() for each in session.get_inputs()}
        probes, gallery = session.run(["probes", "gallery"], columns)
        assert_same(torch.from_numpy(probes @ gallery.T), verifier.score(samples, samples))
    assert np.isnan(session.run(None, columns | {"embeddings": 0 * columns["embeddings"]})).all()
    assert b".py" not in (tmp_path / "encoder.onnx").read_bytes()


@pytest.mark.parametrize("method", ["bilinear", "bn_discrete", "bn_continuous", "qmf", "fused"])
def test_a_black_box_is_rescored_alike_dense_and_listed(faces, strangers, fitted, method):
    def black_box(samples):
        return Comparisons(1e6 + 100 * fitted("raw").score(samples, samples).double(), samples, samples)

    verifier, dense = fit(faces.replace(embeddings=None), method, scores=black_box(faces)), black_box(strangers)
    listed = Comparisons(dense.scores.flatten(1), strangers, strangers, pairs=dense.every_pair)
    shuffled = strangers[::-1].replace(embeddings=None)
    scores = verifier.rescore(dense, shuffled).scores[0]
    assert_same(verifier.rescore(listed, shuffled).scores[0], scores.flatten())
    figures = verifier.held_out["methods"]
    assert figures[method]["eer"] <= figures["raw"]["eer"]
    with pytest.raises(InputError, match="black box"):
        verifier.score(strangers, strangers)


def test_features_are_matched_by_name_and_may_be_missing(fitted, strangers):
    verifier = fitted("bilinear")
    flipped = strangers.replace(features=strangers.features.flip(1), feature_names=strangers.feature_names[::-1])
    assert torch.equal(verifier.quality(flipped), verifier.quality(strangers))
    assert verifier.score(strangers.replace(features=strangers.features * torch.nan), strangers).isfinite().all()
    with pytest.raises(InputError, match=strangers.feature_names[0]):
        verifier.quality(
            strangers.replace(features=strangers.features[:, 1:], feature_names=strangers.feature_names[1:])
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"embeddings": s.embeddings[:, :60]}, "dimension 64, but these have 60"),
        (lambda s: {"embeddings": torch.nn.functional.normalize(s.embeddings).half()}, "these are unit-length"),
        (lambda s: {"embedder": "sface"}, "from 'synthetic', but these are from 'sface'"),
        (lambda s: {"landmarks": None}, "needs landmarks"),
    ],
)
def test_input_of_another_kind_is_refused(fitted, strangers, change, message):
    with pytest.raises(InputError, match=message):
        fitted("bilinear").score(strangers.replace(**change(strangers)), strangers)


def test_a_model_of_unit_embeddings_refuses_raw_ones(faces):
    verifier = fit(faces.replace(embeddings=torch.nn.functional.normalize(faces.embeddings)), steps=20)
    with pytest.raises(InputError, match="trained on unit-length"):
        verifier.score(faces, faces)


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
        (lambda: torch.save(content | {"state": {}}, path), "damaged"),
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


def test_samples_check_their_columns():
    for columns, message in [
        ({"embeddings": np.ones(4)}, "N × d"),
        ({"embeddings": np.ones((4, 2)), "subjects": [1, 2]}, "subjects has 2"),
        ({"embedings": np.ones((4, 2))}, "did you mean 'embeddings'"),
        ({"roles": ["enroll"]}, "did you mean 'enrol'"),
    ]:
        with pytest.raises(InputError, match=message):
            Samples(**columns)

"""The contract that every method keeps."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from qfr_torch import Comparisons, InputError, fit
from qfr_torch.training.options import known_methods
from tests.conftest import assert_same

every_method = pytest.mark.parametrize("method", known_methods())
ONE_SIDED = {"gd", "ggd", "agd", "gated", "fused"}


@every_method
def test_scores_are_within_a_thousandth_of_float64_on_any_tile(fitted, strangers, device, cut_tiles, method):
    probes, verifier = strangers[:23], fitted(method).to(device)
    gallery = strangers[25::5] if method in ONE_SIDED else strangers[23:]
    expected = fitted(method).double().score(probes, gallery)
    assert expected.isfinite().all()
    for shape in (None, (1, 1000), (7, 3)):
        cut_tiles(shape)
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
    matcher = GradientDirection(verifier.method.matchers[0].options["sigma"])
    expected = matcher(
        verifier.front_end.projection(probes.embeddings), verifier.front_end.projection(clients.embeddings)
    )
    assert_same(verifier.score(probes, clients), expected)


@pytest.mark.parametrize("matcher", ["euclidean", "nc", "gd", "ggd", "agd"])
def test_the_network_runs_over_any_matcher(fitted, matcher):
    figures = fitted("bn_continuous", matcher=matcher).held_out["methods"]
    assert figures["bn_continuous"]["eer"] < 1.25 * figures[matcher]["eer"] < 0.3


def test_serving_imports_neither_lightning_nor_hydra(fitted, strangers, tmp_path):
    fitted("bilinear").save(tmp_path / "model.pt")
    strangers.save(tmp_path / "faces.npz")
    code = """
import sys
from pathlib import Path
from qfr_torch import Samples, Verifier
verifier, faces = Verifier.load("model.pt"), Samples.load("faces.npz")
verifier.score_pairs(faces, verifier.enrol(faces)), verifier.threshold(1e-2)
heavy = {"pytorch_lightning", "hydra", "omegaconf", "torchvision", "matplotlib", "polars", "PIL", "jinja2"}
print(sorted(heavy & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "[]"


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


def test_a_verifier_shows_only_its_documented_members(fitted):
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8").partition("## `Verifier`")[2]
    members = {name for name in set(dir(fitted("raw"))) - set(dir(torch.nn.Module())) if not name.startswith("_")}
    assert members <= set(re.findall(r"[`.](\w+)[`(]", page))


def test_listed_pairs_are_the_cells_of_the_matrix(fitted, strangers):
    verifier, pairs = fitted("bn_discrete"), [[0, 5, 5], [9, 0, 3]]
    assert_same(verifier.score_pairs(strangers, strangers[:10], pairs), verifier(strangers, strangers)[*pairs])
    with pytest.raises(InputError, match="of the 9 entries"):
        verifier.score_pairs(strangers, strangers[:9], pairs)


@every_method
def test_a_callers_autocast_moves_no_score_and_stays_on(fitted, strangers, method):
    verifier = fitted(method)
    expected = verifier.score(strangers, strangers)
    with torch.autocast("cpu"):
        assert torch.equal(verifier.score(strangers, verifier.enrol(strangers)), expected)
        assert torch.equal(verifier.search(strangers, strangers, k=3)[0], expected.topk(3).values)
        for rows, columns, block in verifier.stream(strangers, strangers):
            assert torch.is_autocast_enabled("cpu")
            assert torch.equal(block, expected[rows, columns])

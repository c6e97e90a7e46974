import pytest
import torch

from qfr_torch.numerics import screening
from qfr_torch.numerics.codes import SIDES, Pairs, with_splits
from qfr_torch.numerics.product import product
from qfr_torch.numerics.selection import best_columns


def draw(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def split_once(rows, columns):
    sides = (with_splits({"key": each}, ["key"], side) for each, side in zip((rows, columns), SIDES, strict=True))
    return Pairs(*sides, crossed=True).dot("key")


@pytest.mark.parametrize("multiply", [product, split_once])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_products_are_as_accurate_as_float32(device, multiply, scale):
    rows, columns = scale * draw(300, 530)[:, :523].to(device), draw(523, 200, seed=1).T.to(device)
    rows[:, 0] *= 50
    error = multiply(rows, columns) - rows.double() @ columns.double().T
    assert (error.abs() / rows.norm(dim=1, keepdim=True) / columns.norm(dim=1)).max() < 1e-6


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16])
def test_no_score_that_screening_passes_over_lies_above_its_ceiling(kind):
    """In the first case every rounding error points the same way, which is the worst."""
    nearly_half = torch.finfo(kind).eps / 2 - 2**-20
    aligned = (1 + nearly_half) * 2.0 ** torch.randint(-2, 2, (1, 100), generator=torch.Generator().manual_seed(0))
    for probes, gallery in [
        (aligned, aligned.repeat(999, 1)),
        (draw(64, 100), draw(9001, 100, seed=1)),
        (draw(3, 9), 1e5 * draw(500, 9)),
    ]:
        failed = torch.zeros(len(gallery), dtype=torch.bool)
        rounded = screening.round_vectors(probes, kind), screening.round_vectors(gallery, kind, failed)
        columns, ceiling = screening.candidates(*rounded, 8)
        others = (probes.double() @ gallery.double().T).scatter(1, columns.clamp_max(len(gallery) - 1), -torch.inf)
        assert not (others.amax(1) > ceiling).any()


@pytest.mark.parametrize(("width", "k"), [(5, 9), (3001, 4), (70_001, 3), (50_000, 40)])
def test_the_best_columns_are_those_of_a_full_selection(width, k):
    tile = draw(7, width).round(decimals=2)
    values, columns = best_columns(tile, k)
    assert torch.equal(values.sort(descending=True).values, tile.topk(min(k, width)).values)
    assert torch.equal(tile.gather(1, columns), values)

import pytest
import torch

from qfr_torch.numerics import screening
from qfr_torch.numerics.product import product, split_product


def draw(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("multiply", [product, split_product])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_products_are_as_accurate_as_float32(device, multiply, scale):
    rows, columns = scale * draw(300, 530)[:, :523].to(device), draw(523, 200, seed=1).T.to(device)
    rows[:, 0] *= 50
    error = multiply(rows, columns) - rows.double() @ columns.double().T
    assert (error.abs() / rows.norm(dim=1, keepdim=True) / columns.norm(dim=1)).max() < 1e-6


def test_screening_never_drops_a_pair_that_reaches_its_threshold():
    """Every rounding error points the same way here, which is the worst case."""
    generator = torch.Generator().manual_seed(0)
    aligned = (1 + 2**-8 - 2**-20) * 2.0 ** torch.randint(-2, 2, (32, 100), generator=generator)
    for probes, gallery in [
        (aligned, torch.cat([aligned, draw(8160, 100) / 9])),
        (draw(64, 100), draw(8192, 100, seed=1)),
    ]:
        exact = probes.double() @ gallery.double().T
        to_beat = exact.topk(5).values[:, -1]
        rounded = screening.round_vectors(probes, probes=True), screening.round_vectors(gallery, probes=False)
        kept = torch.zeros_like(exact, dtype=torch.bool).index_put_(
            screening.candidates(*rounded, to_beat.float()), torch.tensor(True)
        )
        assert kept[exact >= to_beat[:, None]].all()
        assert kept.sum() < 4 * 5 * len(probes)

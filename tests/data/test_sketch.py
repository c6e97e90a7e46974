import torch

from qfr_torch import Samples
from qfr_torch.data.sketch import shares_images, sketch


def images(count, seed):
    return Samples(torch.randn(count, 32, generator=torch.Generator().manual_seed(seed)))


def test_a_set_is_known_again_in_any_order_in_part_and_among_others():
    seen = images(4000, 0)
    counters = sketch(seen)
    assert shares_images(seen[::-1], counters)
    assert shares_images(seen[:800], counters)
    assert shares_images(Samples.concatenate([seen, images(8000, 1)]), counters)
    assert not any(shares_images(images(1000, seed), counters) for seed in range(1, 50))


def test_one_persons_photos_are_not_recognised():
    seen = images(4000, 0)
    assert not any(shares_images(seen[start : start + 10], sketch(seen)) for start in range(0, 500, 10))

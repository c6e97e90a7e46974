import torch

from qfr_torch.quality.sources import Shape


def test_shape_coefficients_ignore_position_size_and_roll(faces):
    model = Shape(0.9)
    model.fit(faces.landmarks)
    moved = torch.view_as_real(torch.view_as_complex(faces.landmarks) * (1.5 + 2j) + (40 - 7j))
    torch.testing.assert_close(model(moved), model(faces.landmarks), atol=1e-5, rtol=0)

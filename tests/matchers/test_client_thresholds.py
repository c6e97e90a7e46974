import numpy as np
import pytest
import torch

from qfr_torch import metrics


def test_client_thresholds_come_from_two_images_against_the_other_three(fitted, faces, strangers):
    verifier, clients = fitted("nc", thresholds="client"), strangers.replace(templates=strangers.subjects)
    clients = clients.replace(subjects=np.char.add("new", clients.subjects))
    projected = verifier.front_end.projection(strangers.embeddings).view(12, 5, -1)
    templates, cohort = projected[:, :2].mean(1), verifier.front_end.projection(faces.embeddings)
    matcher = verifier.front_end.matchers[0]
    thresholds = [
        metrics.eer_threshold(matcher(projected[n, 2:], t[None]), matcher(cohort, t[None]))
        for n, t in enumerate(templates)
    ]
    expected = matcher(cohort[:9], templates) - torch.tensor(thresholds)
    torch.testing.assert_close(verifier.score(faces[:9], clients), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("sessions", "in_template"),
    [([1] * 5 + [5] * 5 + [9] * 5, [0, 1, 5, 6, 10, 11]), (None, range(6)), (range(15), range(6))],
    ids=["BANCA's G protocol", "no sessions", "sessions too small to divide"],
)
def test_each_session_gives_two_images_in_five_to_the_template(fitted, faces, sessions, in_template):
    verifier = fitted("nc", thresholds="client")
    client = faces[:15].replace(subjects=None, templates=["a"] * 15, extra=sessions and {"session": sessions})
    encoded, images = verifier.enrol(client).encoded, verifier.front_end.projection(client.embeddings)
    torch.testing.assert_close(encoded.embeddings[0], images[list(in_template)].mean(0), atol=1e-4, rtol=0)
    threshold_images = torch.cdist(encoded.threshold_images[0], images).argmin(1)
    assert set(threshold_images.tolist()) == set(range(15)) - set(in_template)

"""The report, in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.conftest import lacking

HOSTILE = "<img src=x onerror=alert(1)> $a_$"


@pytest.fixture
def shown(qfr, faces):
    """Faces with photos, a failure to acquire, and markup in a name and in a group."""
    Image.linear_gradient("L").save("photo.png")
    extra = {"camera": np.where(np.arange(len(faces)) % 2, HOSTILE, "plain"), "path": ["photo.png"] * len(faces)}
    embeddings = faces.embeddings.index_fill(0, torch.tensor(0), torch.nan)
    faces.replace(names=[HOSTILE, *faces.names[1:]], embeddings=embeddings, extra=extra).save("faces.npz")
    return "evaluate", "data.path=faces.npz", "out=out"


@pytest.mark.filterwarnings("ignore:left out")
def test_the_page_shows_its_figures_offline_and_without_errors(qfr, shown):
    chromium = shutil.which("chromium") or lacking("chromium is not on the PATH")
    printed = qfr(*shown, "methods=[raw,bn_discrete,gated]", "protocol=groups", "report.by=camera")
    complaints, requests = [], []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page()
        page.on("console", complaints.append)
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := Path("out/report.html").absolute().as_uri())
        figures = page.eval_on_selector_all("img", "all => all.map(img => [img.parentNode.id, img.naturalWidth > 500])")
        finding, text = page.inner_text("h1"), page.inner_text("body")
    assert (complaints, [url for url in requests if not url.startswith("data:")]) == ([], [address])
    names = [
        "det",
        "roc",
        "expert_failures",
        "distributions",
        "calibration",
        "discard",
        "quality_levels",
        "quality_by_type",
        "cmc",
    ]
    assert figures == [[name, True] for name in names]
    assert "95% interval" in text
    assert finding in printed
    assert text.count(HOSTILE) == 1 + 3 + 1
    assert all(words in text for words in ("evaluation TER", "protocol: groups", torch.__version__.partition("+")[0]))


def test_photos_appear_only_on_request(qfr, shown):
    for option, count in (("report.photos=false", 0), ("report.photos=true", 24)):
        qfr(*shown, "methods=[raw]", option)
        assert Path("out/report.html").read_text("utf-8").count("data:image/jpeg") == count

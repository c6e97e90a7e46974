"""A fit is a guest in its caller's process."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from qfr_torch import Samples, Verifier, adapt, fit
from qfr_torch.training.options import known_methods
from tests.training.test_adaptation import camera


def test_fitting_and_scoring_leave_torchs_global_state_alone(faces):
    def state():
        return torch.get_rng_state().tolist(), torch.get_float32_matmul_precision(), torch.get_num_threads()

    before = state()
    fit(Samples(faces.embeddings, subjects=faces.subjects), steps=10).score(faces, faces)
    assert state() == before


@pytest.mark.parametrize("method", known_methods())
def test_autocast_and_a_float64_default_change_no_model(fitted, faces, strangers, tmp_path, method):
    expected = fitted(method)
    scores = expected.score(strangers, strangers)
    try:
        torch.set_default_dtype(torch.float64)
        with torch.autocast("cpu"):
            fit(faces, method).save(tmp_path / "model.pt")
        found = Verifier.load(tmp_path / "model.pt")
        assert torch.equal(found.score(strangers, strangers), scores)
    finally:
        torch.set_default_dtype(torch.float32)
    assert found.identity == expected.identity


def test_autocast_changes_no_adaptation():
    verifier, moved = fit(camera(100, 4, seed=0), steps=40), camera(200, 1, seed=1, stain=6).replace(subjects=None)
    with torch.autocast("cpu"):
        inside = adapt(verifier, moved)
    assert verifier.identity != inside.identity == adapt(verifier, moved).identity


def test_fits_in_threads_equal_fits_alone(faces):
    def identity(seed):
        return fit(faces, steps=20, seed=seed).identity

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(identity, range(3))) == list(map(identity, range(3)))


def test_one_process_of_a_group_may_fit_alone(python, faces, tmp_path):
    faces.save(tmp_path / "faces.npz")
    (tmp_path / "program.py").write_text("""
import datetime, torch.distributed as dist
from qfr_torch import Samples, fit
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=100))
if dist.get_rank() == 0:
    print(fit(Samples.load("faces.npz"), steps=20).identity)
dist.barrier()
""")
    ran = python(
        "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "program.py"
    )
    assert (ran.returncode, len(ran.stdout.split())) == (0, 1)


@pytest.mark.parametrize(
    ("name", "code", "said"), [("SIGINT", 0, "interrupted True"), ("SIGTERM", -signal.SIGTERM, "")]
)
def test_a_signal_during_a_fit_does_what_the_caller_expects(python, faces, tmp_path, name, code, said):
    faces.save(tmp_path / "faces.npz")
    ran = python(f"""
        import signal
        from qfr_torch import Samples, fit
        from qfr_torch.backends.bilinear.terms import Ensemble
        signal.signal(signal.SIGINT, signal.default_int_handler)
        Ensemble.penalty = lambda _: signal.raise_signal(signal.{name}) or 0
        try:
            fit(Samples.load("faces.npz"))
        except KeyboardInterrupt:
            print("interrupted", signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """)
    assert (ran.returncode, ran.stdout.strip()) == (code, said)


def test_an_unwritable_compile_cache_only_slows_scoring(python, fitted, strangers, tmp_path):
    verifier, samples = fitted("bn_discrete"), strangers[torch.arange(600) % 60]
    verifier.save(tmp_path / "model.pt")
    samples.save(tmp_path / "faces.npz")
    code = """
        import torch
        from qfr_torch import Samples, Verifier
        from qfr_torch.backends.bayesian.discrete import _KERNEL
        _KERNEL.break_even, faces = 0, Samples.load("faces.npz")
        torch.save(Verifier.load("model.pt").score(faces, faces), "scores.pt")
    """
    ran = python(code, env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "model.pt" / "cache")})
    assert (ran.returncode, ran.stderr) == (0, "")
    torch.testing.assert_close(torch.load(tmp_path / "scores.pt"), verifier.score(samples, samples))

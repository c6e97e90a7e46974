"""The type of each command's options. Their defaults, and what ``--help`` says of them, are in ``conf``."""

from dataclasses import dataclass
from typing import Any

from qfr_torch.base.errors import InputError, unknown
from qfr_torch.metrics.rates import require_rate

DEVICES = ("auto", "cpu", "cuda")


@dataclass(kw_only=True)
class Data:
    """Where the samples are, and how to read them."""

    path: str | None
    labels: str | None
    features: str | None
    columns: dict[str, Any]
    perturb: bool
    eye_noise: float


@dataclass(kw_only=True)
class ScoredData(Data):
    """The same, for a command that also takes a black box's scores."""

    scores: list[str]
    genuine: str | None
    impostor: str | None
    histogram: bool
    missing: float | None
    distance: bool | None


@dataclass(kw_only=True)
class Options:
    """Those of every command, which are all that ``embed`` has."""

    data: Data
    detector: dict[str, Any]
    embedder: dict[str, Any]
    out: str
    device: str
    seed: int

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**63 or not self.out:
            raise InputError("seed must be 0 or more, and out must name a folder")
        if self.device not in DEVICES:
            raise unknown("device", self.device, DEVICES)
        for name in ("fmr", "fpir"):
            if (rate := getattr(self, name, None)) is not None:
                require_rate(rate, name)


@dataclass(kw_only=True)
class ModelOptions(Options):
    """Those of a command that uses a model, which are all that ``quality`` and ``audit`` have."""

    checkpoint: str | None


@dataclass(kw_only=True)
class ScoredOptions(Options):
    """Those of a command that takes a black box's scores, or a trial list."""

    data: ScoredData
    trials: str | None
    trial_columns: dict[str, Any]


@dataclass(kw_only=True)
class FitOptions(ScoredOptions):
    """Those of a command that fits methods."""

    protocol: str | None
    fmr: float | None
    fit: str | None
    matcher: list[str]
    thresholds: str | None
    options: dict[str, Any]

    @property
    def of_methods(self) -> dict[str, Any]:
        """The options that go to the methods, as :func:`qfr_torch.fit` takes them."""
        named = {"fmr": self.fmr, "fit": self.fit, "matcher": self.matcher or None, "thresholds": self.thresholds}
        if twice := [name for name in self.options if named.get(name) is not None]:
            raise InputError(f"{twice[0]} is given twice, also as options.{twice[0]}; leave one out")
        return named | self.options


@dataclass(kw_only=True)
class TrainOptions(FitOptions):
    method: dict[str, Any]
    labelled: bool


@dataclass(kw_only=True)
class ReportOptions:
    by: str | None
    photos: bool


@dataclass(kw_only=True)
class EvaluateOptions(FitOptions, ModelOptions):
    methods: list[str]
    versus: list[str]
    quality: list[str]
    training_people: list[int]
    report: ReportOptions
    pack: str | None = None
    """The data set that a named experiment sweeps over."""


@dataclass(kw_only=True)
class DecisionOptions(ModelOptions):
    """Those of a command that decides."""

    cohort: str | None


@dataclass(kw_only=True)
class ScoreOptions(ScoredOptions, DecisionOptions):
    probes: str | None
    gallery: str | None
    top_k: int | None
    scores: list[str]
    fmr: float | None
    fpir: float | None


@dataclass(kw_only=True)
class VerifyOptions(DecisionOptions):
    probe: str | None
    gallery: str | None
    fmr: float | None
    json: bool


@dataclass(kw_only=True)
class ExportOptions(ModelOptions):
    onnx: bool


@dataclass(kw_only=True)
class AdaptOptions(ModelOptions):
    labelled: bool


@dataclass(kw_only=True)
class EnrolOptions(ModelOptions):
    gallery: str | None
    person: str | None
    remove: list[str]


@dataclass(kw_only=True)
class IdentifyOptions(DecisionOptions):
    gallery: str | None
    probes: str | None
    fpir: float


@dataclass(kw_only=True)
class ClusterOptions(ModelOptions):
    page: bool


SCHEMAS: dict[str, type[Options]] = {
    "train": TrainOptions,
    "evaluate": EvaluateOptions,
    "score": ScoreOptions,
    "quality": ModelOptions,
    "verify": VerifyOptions,
    "embed": Options,
    "export": ExportOptions,
    "adapt": AdaptOptions,
    "enrol": EnrolOptions,
    "identify": IdentifyOptions,
    "cluster": ClusterOptions,
    "audit": ModelOptions,
}

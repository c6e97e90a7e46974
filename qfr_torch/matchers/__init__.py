"""Matchers: from two embeddings to a score."""

from qfr_torch.matchers.base import Matcher
from qfr_torch.matchers.gradient import ApproximateGradientDirection, GeneralisedGradientDirection, GradientDirection
from qfr_torch.matchers.similarity import Cosine, Euclidean, NormalisedCorrelation

MATCHERS: dict[str, type[Matcher]] = {
    "cosine": Cosine,
    "euclidean": Euclidean,
    "nc": NormalisedCorrelation,
    "gd": GradientDirection,
    "ggd": GeneralisedGradientDirection,
    "agd": ApproximateGradientDirection,
}

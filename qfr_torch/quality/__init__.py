"""Quality features of an image, and quality labels from scores."""

from qfr_torch.quality.sources import Appearance, Measures, Norm, QualitySource, Shape

SOURCES: dict[str, type[QualitySource]] = {"measures": Measures, "norm": Norm, "shape": Shape, "appearance": Appearance}

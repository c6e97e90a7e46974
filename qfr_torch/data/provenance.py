"""What made some embeddings, as the text in ``Samples.embedder``, which a model keeps."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace

from qfr_torch.base.errors import InputError

_CROPS = " on aligned crops"
_KINDS = ("sface", "onnx", "module", "pixels", "none")


@dataclass(frozen=True)
class Provenance:
    """Written as in ``onnx 12ab; channels=bgr; views=auto; warp=standard``.

    Attributes:
        network: Its kind, and any digest of its content; or any text, for embeddings made elsewhere.
        crops: Whether the photos were taken as they are.
        feed: Those of ``channels``, ``mean``, ``std`` and ``size`` that are not the network's usual ones; and ``norm``
            if its second output was used.
        old_warp: Whether version 0.1 cut the faces out, which zoomed in on turned heads.
    """

    network: str
    crops: bool = False
    feed: dict[str, str] = field(default_factory=dict)
    views: str = "one"
    old_warp: bool = False

    @property
    def kind(self) -> str:
        """The name of the embedder's config, if it was one of this package's."""
        return self.network.partition(" ")[0]

    def __str__(self) -> str:
        options = self.feed | ({} if self.views == "one" else {"views": self.views})
        options |= {} if self.crops or self.old_warp or self.kind not in _KINDS else {"warp": "standard"}
        return "; ".join([self.network + _CROPS * self.crops, *(f"{name}={value}" for name, value in options.items())])

    @staticmethod
    def of(text: str) -> Provenance:
        """The reverse of ``str``."""
        head, *rest = text.split("; ")
        if head.partition(" ")[0] not in _KINDS:
            return Provenance(text.removesuffix(_CROPS), text.endswith(_CROPS))
        feed, crops = dict(each.partition("=")[::2] for each in rest), head.endswith(_CROPS)
        views, warp = feed.pop("views", "one"), feed.pop("warp", None)
        return Provenance(head.removesuffix(_CROPS), crops, feed, views, warp is None and not crops)

    def require_like(self, trained: Provenance) -> None:
        """Refuses embeddings that a model ``trained`` on others would misread, and warns if they differ a little."""
        if replace(self, views=trained.views, old_warp=trained.old_warp) != trained:
            raise InputError(
                f"the model was trained on embeddings from {str(trained)!r}, but these are from {str(self)!r}; "
                "use the same embedder and options, or train again"
            )
        if self.old_warp != trained.old_warp:
            stale, step = ("the model's photos", " and train again") if trained.old_warp else ("these photos", "")
            warnings.warn(f"{stale} were aligned by the warp of version 0.1; embed them again{step}", stacklevel=1)
        elif self.views != trained.views:
            warnings.warn(f"the model was trained with embedder.views={trained.views}; embed likewise", stacklevel=1)

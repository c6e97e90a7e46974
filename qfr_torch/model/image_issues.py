"""What is wrong with each image of a decision, in words for the person who took the photo."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from qfr_torch.data.retake import Defect, having
from qfr_torch.data.samples import NO_EMBEDDING, Samples
from qfr_torch.model.encoded import Encoded
from qfr_torch.model.front_end import FrontEnd
from qfr_torch.model.gallery import Gallery, entries_of
from qfr_torch.quality.features import SHARPNESS, SIZE

_UNLIKE = "is unlike the photos that the model was trained on"
_UNUSUAL = 3.0
"""In the training images' standard deviations: a feature that is so far out is unusual by itself."""
_CAUSES = {
    "log_eye_distance": ("the face is unusually small", ""),
    "yaw": ("the head is turned", "the head is turned"),
    "pitch": ("the head is raised", "the head is lowered"),
    "roll": ("the head is tilted", "the head is tilted"),
    "detector_score": ("the face is hard to make out", ""),
    "brightness": ("it is unusually dark", "it is unusually bright"),
    "contrast": ("it has little contrast", "it has harsh contrast"),
    "log_sharpness": ("it is unusually soft", ""),
    "log_gradient": ("it shows little detail", ""),
    "asymmetry": ("", "the light is uneven"),
    "dark_fraction": ("", "much of it is black"),
    "bright_fraction": ("", "much of it is washed out"),
    "log_noise": ("it is unusually soft", "it is unusually grainy"),
    "log_norm": ("the face is hard to make out", ""),
}
"""What a low and a high value mean, for the features that this package measures."""


@dataclass(frozen=True)
class ImageIssues:
    """What is wrong with each of N images or templates. Text is the end of a sentence, and is empty for most.

    Attributes:
        unusable, several_faces: (N,) masks of those that can be in no decision.
        rare_defects: (N,) a bit for each defect that was rare in training. Two photos that share one look alike to a
            network, whoever they show.
        advice: (N,) why it cannot be used, or should be taken again.
        difference: (N,) how it is unlike the training images, if it is unfamiliar.
        better: (N,) mask of those that are far larger or sharper than the training photos, which is not unfamiliar.
        excess: (N,) how far above training's threshold it must score, as a probe that resembles many of a watch list.
    """

    unusable: np.ndarray
    several_faces: np.ndarray
    rare_defects: np.ndarray
    advice: np.ndarray
    difference: np.ndarray
    better: np.ndarray
    excess: np.ndarray

    @property
    def unfamiliar(self) -> np.ndarray:
        """The mask (N,) of those that are unlike the training images."""
        return self.difference != ""

    def __getitem__(self, rows: np.ndarray) -> ImageIssues:
        return ImageIssues(*(getattr(self, each.name)[rows] for each in fields(self)))

    @staticmethod
    def join(parts: Sequence[ImageIssues]) -> ImageIssues:
        """The rows of ``parts`` one after another."""
        return ImageIssues(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(parts[0])))

    @staticmethod
    def of(front_end: FrontEnd, side: Samples | Gallery, encoded: Encoded) -> ImageIssues:
        """Those of the entries of ``side``, which a model with this ``front_end`` has ``encoded``."""
        entries, unusable = entries_of(side), encoded.failed.cpu().numpy()
        advice, difference = np.full((2, len(unusable)), "", dtype=object)
        several_faces = np.zeros(len(unusable), dtype=bool)
        if entries.retake is not None and (poor := entries.retake != "").any():
            advice[poor] = np.char.add("should be taken again: ", entries.retake[poor])
            several_faces = having(entries.retake, Defect.SEVERAL_FACES)
        if unusable.any():
            failed = np.flatnonzero(unusable)
            why = entries[failed].why_failed if isinstance(entries, Samples) else NO_EMBEDDING
            advice[failed] = np.char.add("cannot be used: ", why)
        if len(rows := np.flatnonzero((encoded.trust < 1).cpu().numpy() & ~unusable)):
            difference[rows] = _UNLIKE
            if encoded.description is not None:
                difference[rows] += _causes(front_end.feature_names(), encoded.description[rows].cpu().numpy())
        rare, better = rare_defects(front_end, entries), _are_better(front_end, encoded)
        return ImageIssues(unusable, several_faces, rare, advice, difference, better, np.zeros(len(unusable)))


def rare_defects(front_end: FrontEnd, side: Samples | Gallery) -> np.ndarray:
    """For each entry of ``side``, a bit (N,) for each of its defects that was rare among the training photos."""
    entries = entries_of(side)
    rare = np.zeros(len(entries), dtype=np.uint8)
    if entries.retake is not None and len(poor := np.flatnonzero(entries.retake != "")):
        for bit, defect in enumerate(Defect):
            if defect not in front_end.signature.defects:
                rare[poor[having(entries.retake[poor], defect)]] |= 1 << bit
    return rare


def _are_better(front_end: FrontEnd, encoded: Encoded) -> np.ndarray:
    features, better = front_end.features, np.zeros(len(encoded), dtype=bool)
    if features.measures and encoded.description is not None:
        standard = encoded.description[:, : len(features.typical)].to(front_end.like)
        if (new := features.are_new(standard).cpu().numpy()).any():
            columns = [place for place, name in enumerate(front_end.feature_names()) if name in (SIZE, SHARPNESS)]
            better = new & ((standard - features.typical)[:, columns].amax(1) > _UNUSUAL).cpu().numpy()
    return better


def _causes(names: list[str], standardised: np.ndarray) -> np.ndarray:
    """For each row of the features (N, F) with these ``names``, the most unusual that has words, after a colon."""
    lows, highs = ([_CAUSES.get(name, ("", ""))[side] for name in names] for side in (0, 1))
    words = np.array(["", *(f": {each}" if each else "" for each in lows + highs)], dtype=object)
    values = standardised[:, : len(names)]
    distances = np.column_stack([np.zeros(len(values)), -values, values]) * (words != "")
    distances[:, 0] = _UNUSUAL
    return words[distances.argmax(1)]

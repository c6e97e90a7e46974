"""The fitted parts of the bilinear back end, and how they turn an image or a template into its vector."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.backends.base import Context, required
from qfr_torch.backends.bilinear.assessor import Assessor
from qfr_torch.backends.bilinear.fallback import Fallback
from qfr_torch.backends.bilinear.pooling import as_templates, pool
from qfr_torch.backends.bilinear.projection import IdentityProjection
from qfr_torch.backends.bilinear.terms import TermNetwork, with_side
from qfr_torch.backends.findings import Assessment
from qfr_torch.data.templates import Templates
from qfr_torch.numerics.codes import Codes, Side
from qfr_torch.numerics.moments import Standardiser
from qfr_torch.numerics.state import unfitted


class BilinearEncoder(nn.Module):
    """Makes the vectors :math:`[a z, b, 1, u]` of probes and :math:`[a z, 1, b, S u]` of gallery entries.

    Attributes:
        projection: Gives the direction :math:`z`, and six traits of the embedding.
        assessor: Judges an image's description, which is its features beside those traits.
        network: Gives :math:`a`, :math:`b` and :math:`u` from the description.
        fallback: The same terms for the calibrated raw score.
        learnt_weight: How far, from 0 to 1, a familiar image's terms lie from the fallback's toward the learnt ones.
        score_scale: Standardises the score of any matcher but the cosine.
    """

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.projection, self.score_scale = IdentityProjection(), Standardiser()
        self.assessor, self.network, self.fallback = Assessor(), TermNetwork(), Fallback()
        self.learnt_weight = unfitted()

    def forward(self, embeddings: Tensor | None, features: Tensor, side: Side) -> tuple[Codes, Assessment]:
        """The codes of N images, and their familiarity and traits."""
        units, directions, descriptions = self._project(embeddings, features)
        inputs, familiarity = self.assessor(descriptions)
        codes = self._codes(units, directions, as_templates(inputs), familiarity * self.learnt_weight, side)
        return codes, Assessment(familiarity[:, 0], inputs[:, features.shape[1] :])

    def pool(
        self, embeddings: Tensor | None, features: Tensor, templates: Templates, side: Side
    ) -> tuple[Codes, Assessment]:
        """The codes of T templates from their N images, and those images' familiarity and traits."""
        units, directions, descriptions = self._project(embeddings, features)
        inputs, familiarity = self.assessor(descriptions)
        about = inputs, familiarity * self.learnt_weight, self.assessor.quality(inputs), templates
        codes = self._codes(pool(units, *about).directions, *pool(directions, *about), side)
        return codes, Assessment(familiarity[:, 0], inputs[:, features.shape[1] :])

    def as_probes(self, gallery: Codes) -> Codes:
        """Gallery entries' codes as those of probes, but for what the networks make of the side itself."""
        signs = self.network.signs
        scaled, pair, interaction = gallery["vector"].tensor_split((-len(signs) - 2, -len(signs)), 1)
        return gallery | {"vector": torch.cat([scaled, pair.flip(1), interaction * signs], 1)}

    def assess(self, embeddings: Tensor | None, features: Tensor) -> tuple[Tensor, Tensor]:
        """The standardised description (N, I) of each image, and its familiarity (N, 1)."""
        return self.assessor(self._project(embeddings, features)[2])

    def standardise(self, scores: Tensor) -> Tensor:
        """Another matcher's ``scores``, of any precision, in deviations of its impostor scores."""
        return self.score_scale(scores).to(self.score_scale.gain)

    def _project(self, embeddings: Tensor | None, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each image's unit embedding, direction and description. Behind another matcher the first two are just 1."""
        if not self.context.cosine:
            ones = features.new_ones(features.shape[0], 1)
            return ones, ones, features
        units = F.normalize(required(embeddings))
        directions, traits = self.projection(units, features)
        return units, directions, torch.cat([features, traits], 1)

    def _codes(self, units: Tensor, directions: Tensor, inputs: Tensor, blend: Tensor, side: Side) -> Codes:
        terms = self.network(with_side(inputs, side, self.context.sided))
        raw, raw_bias = self.fallback(units)
        scaled = raw.mul_(1 - blend).addcmul_(directions, terms[:, :1].exp() * blend)
        bias, interaction, one = raw_bias.lerp(terms[:, 1:2], blend), terms[:, 2:] * blend, torch.ones_like(blend)
        tail = [bias, one, interaction] if side == "probe" else [one, bias, interaction * self.network.signs]
        if self.context.cosine:
            return {"vector": torch.cat([scaled, *tail], 1)}
        return {"vector": torch.cat(tail, 1), "slope": scaled[:, 0]}

r"""The networks that give each image its terms: :math:`\log a`, :math:`b` and :math:`u`, in that order."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.metrics.calibration import AffineMap
from qfr_torch.numerics.codes import Side
from qfr_torch.numerics.state import parameter, unfitted

_HIDDEN = 32
"""Hidden units in each network. More gained under 1% on the research data."""
_SIGNS = (-1.0,) * 4
r"""The diagonal of S. As :math:`-u_p^\top u_g = (\|u_p - u_g\|^2 - \|u_p\|^2 - \|u_g\|^2) / 2`, two images then lose by
being alike in their features, and never gain. With a positive sign, training would learn that alike means same person,
because one person's photos share a session; and on a new camera everyone is alike."""
_SLOPE_RATE = 0.25
"""A step in log a moves a score several times as far as a step in b, so it is made smaller."""
_SHARES = 0.65, 0.35
"""Of the two priors. A greater share for the low rate costs equal error rate."""


def _terms_of(calibration: AffineMap) -> Tensor:
    """The log a and the b (2,) that, given to both images, calibrate their score by ``calibration``."""
    return torch.tensor([math.log(calibration.scale), calibration.shift], dtype=torch.float32) / 2


def with_side(inputs: Tensor, side: Side, sided: bool) -> Tensor:
    """``inputs`` (N, I) with one more, which tells the sides apart only where they are different kinds of image."""
    return F.pad(inputs, (0, 1), value=float(sided and side == "gallery"))


def ratios(scores: Tensor, probes: Tensor, gallery: Tensor, signs: Tensor) -> Tensor:
    """The log-likelihood ratios (...) of listed pairs, from their ``scores`` (...) and both sides' terms (..., K)."""
    sums = probes[..., :2] + gallery[..., :2]
    return sums[..., 0].exp() * scores + sums[..., 1] + (probes[..., 2:] * gallery[..., 2:]) @ signs


class Ensemble(nn.Module):
    """M networks that train side by side, each a hidden layer beside a linear path. All start as ``calibration``."""

    def __init__(self, members: int, inputs: int, calibration: AffineMap, generator: torch.Generator) -> None:
        super().__init__()
        normal = partial(torch.randn, dtype=torch.float32, generator=generator)
        # u starts away from zero, where its gradient would vanish.
        output = F.pad(normal(members, inputs + _HIDDEN, len(_SIGNS)) * 0.03, (2, 0))
        self.hidden_weight = nn.Parameter(normal(members, inputs, _HIDDEN) * 0.5 / inputs**0.5)
        self.hidden_bias = nn.Parameter(normal(members, 1, _HIDDEN) * 0.3)
        self.output_weight = nn.Parameter(output)
        self.output_bias = parameter(members, 1, output.shape[2])
        self.rates = nn.Buffer(F.pad(output.new_tensor([_SLOPE_RATE]), (0, output.shape[2] - 1), value=1))
        self.start = nn.Buffer(F.pad(_terms_of(calibration), (0, len(_SIGNS))))
        self.signs = nn.Buffer(output.new_tensor(_SIGNS))

    def output_layer(self) -> tuple[Tensor, Tensor]:
        """The weights (M, I + H, K) and the biases (M, 1, K) that give the terms."""
        return self.output_weight * self.rates, self.output_bias * self.rates + self.start

    def forward(self, inputs: Tensor) -> Tensor:
        """The terms (M, N, K) that each member gives its own ``inputs`` (M, N, I)."""
        weight, bias = self.output_layer()
        hidden = F.silu(torch.baddbmm(self.hidden_bias, inputs, self.hidden_weight))
        return torch.baddbmm(bias, torch.cat([inputs, hidden], 2), weight)

    def penalty(self) -> Tensor:
        """A member's mean sum of squared weights. Where it is zero, a score is only calibrated."""
        return (self.hidden_weight.square().sum() + self.output_weight.square().sum()) / len(self.hidden_weight)


class TermNetwork(nn.Module):
    """Several members as one network, whose log a and b are their means and whose u joins theirs."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden_weight, self.hidden_bias = unfitted(), unfitted()
        self.output_weight, self.output_bias, self.signs = unfitted(), unfitted(), unfitted()

    @torch.no_grad()
    def merge(self, ensemble: Ensemble, members: list[int], calibration: AffineMap, typical: Tensor) -> None:
        """Becomes the ``members`` of ``ensemble`` under ``calibration``, with u centred on the inputs ``typical``.

        Centring moves the mean of u into b and changes no ratio. An image may then lose its u, as one that is not
        trusted does, without biasing its scores.
        """
        count, size = len(members), typical.shape[1]
        weight, bias = (layer[members] for layer in ensemble.output_layer())
        self.hidden_weight = torch.cat(list(ensemble.hidden_weight[members]), 1).T.contiguous()
        self.hidden_bias, self.signs = ensemble.hidden_bias[members].flatten(), ensemble.signs.repeat(count)
        # One row for each input, each hidden unit and the bias; one column for each term of each member.
        rows = [torch.cat(list(weight[:, :size]), 1), torch.block_diag(*weight[:, size:]), bias.view(1, -1)]
        layer = torch.cat(rows).unflatten(1, (count, -1))
        slope, intercept = layer[..., 0].mean(1), layer[..., 1].mean(1) * calibration.scale
        interaction = layer[..., 2:].flatten(1) * (calibration.scale / count) ** 0.5
        centre = F.pad(self._activations(typical).mean(0), (0, 1), value=1) @ interaction
        interaction[-1] -= centre
        layer = torch.column_stack([slope, intercept + interaction @ (self.signs * centre), interaction])
        layer[-1, :2] += _terms_of(
            AffineMap(calibration.scale, calibration.shift + float(centre.square() @ self.signs))
        )
        self.output_weight, self.output_bias = layer[:-1].T.contiguous(), layer[-1].clone()

    def set_constant(self, inputs: int, calibration: AffineMap) -> None:
        """Becomes a network that only calibrates a score, whatever its so many ``inputs``."""
        zeros = partial(torch.zeros, dtype=torch.float32)
        self.hidden_weight, self.hidden_bias, self.signs = zeros(1, inputs), zeros(1), zeros(1) - 1
        self.output_weight, self.output_bias = zeros(3, inputs + 1), F.pad(_terms_of(calibration), (0, 1))

    def ignore(self, inputs: list[int]) -> None:
        """Treats the ``inputs`` with these numbers as average from now on."""
        self.hidden_weight[:, inputs] = 0
        self.output_weight[:, inputs] = 0

    def forward(self, inputs: Tensor) -> Tensor:
        """The terms (N, K) of ``inputs`` (N, I)."""
        return F.linear(self._activations(inputs), self.output_weight, self.output_bias)

    def _activations(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs, F.silu(F.linear(inputs, self.hidden_weight, self.hidden_bias))], 1)


def priors_for(fmr: float) -> tuple[float, float]:
    """Even log-odds of a genuine pair, and those at which the Bayes decision's false match rate is under ``fmr``."""
    return 0.0, math.log(fmr)


def cost(ratios: Tensor, genuine: Tensor, fmr: float) -> Tensor:
    """Each pair's cross-entropy, mixed over both :func:`priors_for` ``fmr``.

    Both are proper scoring rules, so the ratios stay calibrated. For ratios of zero, the two classes' means sum to one.
    """
    total, signs = torch.zeros_like(ratios), 1 - 2 * genuine.to(ratios)
    for log_odds, share in zip(priors_for(fmr), _SHARES, strict=True):
        prior = 1 / (1 + math.exp(-log_odds))
        entropy = -prior * math.log(prior) - (1 - prior) * math.log1p(-prior)
        weights = torch.where(genuine, ratios.new_full((), prior), 1 - prior) * (share / entropy)
        total = total + weights * F.softplus(signs * (ratios + log_odds))
    return total

r"""The networks that give each image its terms: :math:`\log a`, :math:`b` and :math:`u`, in that order."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qfr_torch.codes import Side, unfitted

_HIDDEN = 32
_SIGNS = (1.0, -1.0, 1.0, -1.0)
"""The diagonal of S. With both signs, two images that are alike in some way may gain or lose by it."""
_SLOPE_RATE = 0.25
"""A step in log a moves a score several times as far as a step in b, so it is made smaller."""

Line = tuple[float, float]
"""The slope and the intercept of a calibration."""


def _terms_of(line: Line) -> Tensor:
    """The log a and the b (2,) that, given to both images, calibrate their score by ``line``."""
    return torch.tensor([math.log(line[0]), line[1]]) / 2


def with_side(inputs: Tensor, side: Side, sided: bool) -> Tensor:
    """``inputs`` (N, I) with one more, which tells the sides apart only where they are different kinds of image."""
    return F.pad(inputs, (0, 1), value=float(sided and side == "gallery"))


def ratios(scores: Tensor, probes: Tensor, gallery: Tensor, signs: Tensor) -> Tensor:
    """The log-likelihood ratios (...) of listed pairs, from their ``scores`` (...) and both sides' terms (..., K)."""
    sums = probes[..., :2] + gallery[..., :2]
    return sums[..., 0].exp() * scores + sums[..., 1] + (probes[..., 2:] * gallery[..., 2:]) @ signs


class Ensemble(nn.Module):
    """M networks that train side by side, each a hidden layer beside a linear path. All start at ``line``."""

    def __init__(self, members: int, inputs: int, line: Line) -> None:
        super().__init__()
        # u starts away from zero, where its gradient would vanish.
        output = F.pad(torch.randn(members, inputs + _HIDDEN, len(_SIGNS)) * 0.03, (2, 0))
        self.hidden_weight = nn.Parameter(torch.randn(members, inputs, _HIDDEN) * 0.5 / inputs**0.5)
        self.hidden_bias = nn.Parameter(torch.randn(members, 1, _HIDDEN) * 0.3)
        self.output_weight = nn.Parameter(output)
        self.output_bias = nn.Parameter(torch.zeros(members, 1, output.shape[2]))
        self.rates = nn.Buffer(F.pad(torch.tensor([_SLOPE_RATE]), (0, output.shape[2] - 1), value=1))
        self.start = nn.Buffer(F.pad(_terms_of(line), (0, len(_SIGNS))))
        self.signs = nn.Buffer(torch.tensor(_SIGNS))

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


class Network(nn.Module):
    """Several members as one network, whose log a and b are their means and whose u joins theirs."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden_weight, self.hidden_bias = unfitted(), unfitted()
        self.output_weight, self.output_bias, self.signs = unfitted(), unfitted(), unfitted()

    @torch.no_grad()
    def merge(self, ensemble: Ensemble, members: list[int], line: Line, typical: Tensor) -> None:
        """Becomes the ``members`` of ``ensemble``, calibrated by ``line``, with u centred on the inputs ``typical``.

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
        slope, intercept = layer[..., 0].mean(1), layer[..., 1].mean(1) * line[0]
        interaction = layer[..., 2:].flatten(1) * (line[0] / count) ** 0.5
        centre = F.pad(self._activations(typical).mean(0), (0, 1), value=1) @ interaction
        interaction[-1] -= centre
        layer = torch.column_stack([slope, intercept + interaction @ (self.signs * centre), interaction])
        layer[-1, :2] += _terms_of((line[0], line[1] + float(centre.square() @ self.signs)))
        self.output_weight, self.output_bias = layer[:-1].T.contiguous(), layer[-1].clone()

    def ignore(self, inputs: list[int]) -> None:
        """Treats the ``inputs`` with these numbers as average from now on."""
        self.hidden_weight[:, inputs] = 0
        self.output_weight[:, inputs] = 0

    def forward(self, inputs: Tensor) -> Tensor:
        """The terms (N, K) of ``inputs`` (N, I)."""
        return F.linear(self._activations(inputs), self.output_weight, self.output_bias)

    def _activations(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs, F.silu(F.linear(inputs, self.hidden_weight, self.hidden_bias))], 1)

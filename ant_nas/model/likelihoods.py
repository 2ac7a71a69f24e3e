"""The task, as the distribution that a leaf's outputs stand for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_SPREADS = torch.logspace(-1, 1, 41, dtype=torch.float32, device="cpu")
"""The factors among which calibration chooses."""


class Likelihood(nn.Module, ABC):
    """Reads outputs [N, L, K], from L leaves, against the targets of N rows."""

    n_outputs: int
    """How many numbers a solver gives."""
    metric: str
    """The name of the mean of `errors`."""
    spread: Tensor
    """A factor on the model's uncertainty, fitted after training."""

    def __init__(self, n_outputs: int) -> None:
        super().__init__()
        self.n_outputs = n_outputs
        self.register_buffer("spread", torch.ones(()))

    @abstractmethod
    def head(self) -> nn.Module:
        """A module that completes one solver's outputs into the parameters of the distribution."""

    def log_prob(self, outputs: Tensor, y: Tensor) -> Tensor:
        """log p(y) at each leaf, [N, L]."""
        return self.training_log_prob(outputs, y, smoothing=0, warming_up=False)

    @abstractmethod
    def training_log_prob(self, outputs: Tensor, y: Tensor, *, smoothing: float, warming_up: bool) -> Tensor:
        """`log_prob`, altered to be easier to learn from."""

    @abstractmethod
    def soften(self, y: Tensor) -> Tensor:
        """True targets in the form of a teacher's."""

    @abstractmethod
    def soft_targets(self, outputs: Tensor) -> Tensor:
        """The distributions that outputs [N, K] stand for, as targets."""

    @abstractmethod
    def widen(self, outputs: Tensor, spread: Tensor) -> Tensor:
        """The outputs of a distribution that is `spread` times as uncertain."""

    @abstractmethod
    def expectation(self, outputs: Tensor) -> Tensor:
        """Class probabilities or the targets' means at each leaf, [N, L, n_outputs]."""

    @abstractmethod
    def answer(self, solved: Tensor) -> Tensor:
        """The calibrated `expectation` of what a solver gives, [N, n_outputs], without its head."""

    @abstractmethod
    def errors(self, expectation: Tensor, y: Tensor) -> Tensor:
        """Each row's error, [N], from a prediction [N, n_outputs]."""

    @abstractmethod
    def hits(self, outputs: Tensor, chosen: Tensor, y: Tensor) -> Tensor:
        """Which leaves are right about each row, bool [N, L]. `chosen` [N, K] is the leaf that it took."""

    def calibrate(self, log_reach: Tensor, outputs: Tensor, y: Tensor, weights: Tensor | None = None) -> None:
        """Set `spread` to the factor under which a mixture makes held-out rows likeliest.

        As in Platt scaling, the labels are smoothed by one row's worth. Otherwise rows that are all
        classified correctly would call for unbounded confidence.
        """
        smoothing = 1 / (len(y) + 1)

        def log_likelihood(spread: Tensor) -> Tensor:
            widened = self.widen(outputs, spread)
            log_p = self.training_log_prob(widened, y, smoothing=smoothing, warming_up=False)
            terms = torch.logsumexp(log_reach + log_p, dim=1)
            return (terms if weights is None else terms * weights).mean()

        spreads = _SPREADS.to(outputs.device)
        self.spread.copy_(spreads[torch.stack([log_likelihood(spread) for spread in spreads]).argmax()])


class Categorical(Likelihood):
    """Outputs are class logits, and targets are class numbers [N] or, if soft, probabilities [N, K]."""

    metric = "error"
    positive: int | None = None
    """Of two classes, the one that is looked for."""
    thresholds: tuple[float, ...] | None = None
    """Tuned after training. The answer is the class whose probability is the largest multiple of its own."""

    def __init__(self, n_outputs: int, positive: int = 1) -> None:
        super().__init__(n_outputs)
        self.positive = positive if n_outputs == 2 else None

    def head(self) -> nn.Module:
        return nn.Identity()

    def training_log_prob(self, outputs: Tensor, y: Tensor, *, smoothing: float, warming_up: bool) -> Tensor:
        log_p = outputs.log_softmax(-1)
        if y.is_floating_point():
            true = (log_p * y.unsqueeze(1)).sum(-1)
        else:
            true = log_p.gather(-1, y.view(-1, 1, 1).expand(-1, outputs.shape[1], 1)).squeeze(-1)
        return torch.lerp(true, log_p.mean(-1), smoothing) if smoothing else true

    def soften(self, y: Tensor) -> Tensor:
        return torch.zeros(len(y), self.n_outputs, device=y.device).scatter_(1, y.unsqueeze(1), 1.0)

    def soft_targets(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def widen(self, outputs: Tensor, spread: Tensor) -> Tensor:
        return outputs / spread

    def expectation(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def answer(self, solved: Tensor) -> Tensor:
        return self.expectation(self.widen(solved, self.spread))

    def errors(self, expectation: Tensor, y: Tensor) -> Tensor:
        return (self.decide(expectation) != y).float()

    def decide(self, probabilities: Tensor) -> Tensor:
        """Class numbers [...], from probabilities [..., n_outputs]."""
        if self.thresholds is None:
            return probabilities.argmax(-1)
        return (probabilities / probabilities.new_tensor(self.thresholds)).argmax(-1)

    def hits(self, outputs: Tensor, chosen: Tensor, y: Tensor) -> Tensor:
        return self.decide(self.expectation(outputs)) == y.unsqueeze(1)


class Gaussian(Likelihood):
    """Outputs are means, then log-variances, of standardised targets [N, n_outputs].

    Soft targets are means and then variances, [N, 2 × n_outputs].

    `scales` are the targets' standard deviations: densities and errors are in the targets' own units.
    """

    metric = "mse"
    centers: tuple[float, ...] = (0.0,)
    floors: tuple[float, ...] = (-math.inf,)
    """No answer is below these, which are in the targets' own units. Densities do not depend on them."""

    def __init__(self, scales: Sequence[float], centers: Sequence[float] = (0.0,)) -> None:
        super().__init__(len(scales))
        self.centers = tuple(centers)
        self.scales = tuple(scales)
        self._log_normaliser = sum(math.log(scale * math.sqrt(math.tau)) for scale in scales)

    def head(self) -> nn.Module:
        return LeafVariance(self.n_outputs)

    def in_own_units(self, standardised: Tensor) -> Tensor:
        """Targets [N, n_outputs] as the user has them, in double precision on the CPU."""
        values = standardised.cpu().double()
        return values * values.new_tensor(self.scales) + values.new_tensor(self.centers)

    def answers_in_own_units(self, expectation: Tensor) -> Tensor:
        """Return the answers [N, n_outputs] that a user gets, in double precision on the CPU."""
        values = self.in_own_units(expectation)
        return values.maximum(values.new_tensor(self.floors))

    @staticmethod
    def set_variance(head: nn.Module, variance: Tensor) -> None:
        head.load_state_dict(
            {"log_variance": variance.clamp(min=LeafVariance.FLOOR).log() / LeafVariance.GAIN}
        )

    def training_log_prob(self, outputs: Tensor, y: Tensor, *, smoothing: float, warming_up: bool) -> Tensor:
        mean, log_variance = outputs.chunk(2, dim=-1)
        if warming_up:
            log_variance = log_variance.detach()
        squares = (y[:, None, : self.n_outputs] - mean).square()
        if y.shape[1] > self.n_outputs:
            squares = squares + y[:, None, self.n_outputs :]
        misfit = squares * (-log_variance).exp() + log_variance
        return -0.5 * misfit.sum(-1) - self._log_normaliser

    def soften(self, y: Tensor) -> Tensor:
        return torch.cat([y, torch.zeros_like(y)], dim=1)

    def soft_targets(self, outputs: Tensor) -> Tensor:
        mean, log_variance = outputs.chunk(2, dim=-1)
        return torch.cat([mean, log_variance.exp()], dim=-1)

    def widen(self, outputs: Tensor, spread: Tensor) -> Tensor:
        mean = outputs[..., : self.n_outputs]
        log_variance = outputs[..., self.n_outputs :]
        return torch.cat([mean, log_variance + 2 * spread.log()], dim=-1)

    def expectation(self, outputs: Tensor) -> Tensor:
        return outputs[..., : self.n_outputs]

    def answer(self, solved: Tensor) -> Tensor:
        return solved

    def errors(self, expectation: Tensor, y: Tensor) -> Tensor:
        return (self.answers_in_own_units(expectation) - self.in_own_units(y)).square().mean(-1)

    def hits(self, outputs: Tensor, chosen: Tensor, y: Tensor) -> Tensor:
        """Right is within two of the chosen leaf's standard deviations, in the root mean square."""
        variance = chosen[:, None, self.n_outputs :].exp()
        return ((y.unsqueeze(1) - self.expectation(outputs)).square() / variance).mean(-1) <= 4


class CompressedGaussian(Gaussian):
    """A Gaussian for asinh(y / knee), standardised. Densities and errors are still in y's own units."""

    offset = 0.0
    """Fitted after training, and added to each mean so that undoing the compression gives y's mean."""

    def __init__(self, scale: float, center: float, knee: float, limits: Sequence[float]) -> None:
        super().__init__([scale], [center])
        self.knee = knee
        self.low, self.high = ((math.asinh(limit / knee) - center) / scale for limit in limits)

    def in_own_units(self, standardised: Tensor) -> Tensor:
        return self.knee * super().in_own_units(standardised).sinh()

    def training_log_prob(self, outputs: Tensor, y: Tensor, *, smoothing: float, warming_up: bool) -> Tensor:
        compressed = y[:, :1] * self.scales[0] + self.centers[0]
        log_slope = torch.logaddexp(compressed, -compressed) + math.log(self.knee / 2)
        return super().training_log_prob(outputs, y, smoothing=smoothing, warming_up=warming_up) - log_slope

    def expectation(self, outputs: Tensor) -> Tensor:
        return self.answer(outputs[..., :1])

    def answer(self, solved: Tensor) -> Tensor:
        return (solved + self.offset).clamp(self.low, self.high)


class LeafVariance(nn.Module):
    """Appends one learned log-variance for each target to the means."""

    FLOOR = 1e-5
    GAIN = 8.0
    """Adam moves a parameter by about the learning rate a step; a log-variance has further to go."""

    def __init__(self, n_targets: int) -> None:
        super().__init__()
        self.log_variance = nn.Parameter(torch.zeros(n_targets))

    def forward(self, mean: Tensor) -> Tensor:
        return self.append(mean, self.log_variance)

    @classmethod
    def append(cls, mean: Tensor, parameter: Tensor) -> Tensor:
        log_variance = ((cls.GAIN * parameter).exp() + cls.FLOOR).log()
        return torch.cat([mean, log_variance.expand_as(mean)], dim=-1)


_LeafVariance = LeafVariance
"""The name in pickles of the first release."""

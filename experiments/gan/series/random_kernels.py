"""A classifier that owes nothing to DTW: ridge regression on random convolutions, as in ROCKET."""

import torch
from sklearn.linear_model import RidgeClassifier
from torch import Tensor
from torch.nn.functional import conv1d, pad

KERNELS, WIDTH, DILATIONS = 100, 9, 4  # the kernels are for each dilation
RIDGE = 1e-3


class RandomKernels:
    """Describes a series by the share of its steps at which each kernel passes a threshold."""

    def __init__(self, train: list[Tensor]) -> None:
        kernels = torch.randn(DILATIONS, KERNELS, train[0].shape[1], WIDTH)
        self.kernels = kernels - kernels.mean(-1, keepdim=True)
        widest = max(1, sum(map(len, train)) / len(train) / WIDTH)
        self.dilations = [int(widest ** (k / (DILATIONS - 1))) for k in range(DILATIONS)]
        # Each threshold is the kernel's response at a random step of a random training series.
        responses = [self.responses(train[k]) for k in torch.randperm(len(train))[:40].tolist()]
        steps = torch.cat(responses, 1)
        self.thresholds = steps.gather(1, torch.randint(steps.shape[1], (len(steps), 1)))
        rates = torch.stack([(each > self.thresholds).float().mean(1) for each in responses])
        self.mean, self.scale = rates.mean(0), (rates.std(0) + 1e-3) * len(steps) ** 0.5

    def responses(self, series: Tensor) -> Tensor:
        """`[DILATIONS * KERNELS, time]`."""
        return torch.cat(
            [
                conv1d(pad(series.T, 2 * [WIDTH // 2 * step], "replicate"), kernels, dilation=step)
                for kernels, step in zip(self.kernels, self.dilations, strict=True)
            ]
        )

    def __call__(self, series: list[Tensor]) -> Tensor:
        """`[count, DILATIONS * KERNELS]`, with rows of about unit length."""
        rates = [(self.responses(each) > self.thresholds).float().mean(1) for each in series]
        return (torch.stack(rates) - self.mean) / self.scale


def ridge_predictions(train: Tensor, labels: Tensor, test: Tensor) -> Tensor:
    """The class of each row of `test`."""
    classifier = RidgeClassifier(RIDGE * len(train)).fit(train.numpy(), labels.numpy())
    return torch.from_numpy(classifier.predict(test.numpy()))


def ridge_two_sample_accuracy(samples: Tensor, real: Tensor) -> float:
    """How often ridge regression on all other rows says rightly which set a row is from."""
    rows = torch.cat([samples, real]).double()
    signs = torch.cat([torch.ones(len(samples)), -torch.ones(len(real))]).double()
    inverse = (rows @ rows.T + RIDGE * len(rows) * torch.eye(len(rows))).inverse()
    left_out = signs - inverse @ signs / inverse.diag()
    return float((left_out * signs > 0).double().mean())

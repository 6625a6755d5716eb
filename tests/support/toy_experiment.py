"""The smallest experiment: a line fitted to noisy batches."""

import torch
from matplotlib.figure import Figure

from experiments.base import Data, Experiment


class Points(Data):
    def __init__(self, path: str | None = None, batch_size: int = 8):
        super().__init__()
        self.x = torch.randn(64, 3) if path is None else torch.load(path)
        self.batch_size = batch_size

    def batch(self):
        x = self.x[torch.randint(len(self.x), (self.batch_size,))]
        return x, x.sum(1, keepdim=True)


class Line(Experiment):
    def __init__(self, learning_rate: float = 0.1):
        super().__init__()
        self.learning_rate = learning_rate

    def build(self, data):
        self.line = torch.nn.Linear(data.x.shape[1], 1)

    def training_step(self, batch):
        x, y = batch
        noise = 0.01 * torch.randn_like(y)
        self.log("noise", noise.sum())
        return (self.line(x) + noise - y).square().mean()

    def configure_optimizers(self):
        return self.annealed(torch.optim.Adam(self.parameters(), self.learning_rate))

    def evaluate(self, data):
        x, y = data.batch()
        return {"error": float((self.line(x.to(self.device)).cpu() - y).abs().mean())}

    def draw(self, data):
        return Figure(figsize=(1, 1))

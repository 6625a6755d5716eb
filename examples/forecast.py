"""Train one forecaster with MSE and one with soft-DTW, and draw what each predicts.

The recording is the membrane potential of a spiking neuron, from matplotlib's sample data. When
the next spike comes is uncertain, so MSE predicts a blur; soft-DTW forgives a spike that is a
little early or late, and keeps its shape.
"""

from collections.abc import Callable

import numpy as np
import torch
from matplotlib import cbook
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import trange

import softdtw

PAST, FUTURE, STEPS, BATCH = 96, 64, 2500, 64
SPIKE = 3.0
PICTURE = "demo.png"


def windows() -> tuple[Tensor, Tensor]:
    """Training and held-out windows, `[count, PAST + FUTURE, 1]`, from separate stretches."""
    path = cbook.get_sample_data("membrane.dat", asfileobj=False)
    recording = torch.from_numpy(np.fromfile(path, np.float32))[1500:10500:2]
    recording = (recording - recording.mean()) / recording.std()
    stretches = [part.unfold(0, PAST + FUTURE, 1)[..., None] for part in recording.chunk(9)]
    held_out = stretches.pop(7), stretches.pop(3)
    return torch.cat(stretches), torch.cat(held_out)


def train(name: str, loss: Callable[[Tensor, Tensor], Tensor], data: Tensor) -> nn.Module:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Flatten(),
        nn.Linear(PAST, 128),
        nn.GELU(),
        nn.Dropout(0.2),
        nn.Linear(128, FUTURE),
        nn.Unflatten(1, (FUTURE, 1)),
    ).to(data.device)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for _ in trange(STEPS, desc=name):
        batch = data[torch.randint(len(data), (BATCH,))]
        past = batch[:, :PAST] + 0.3 * torch.randn_like(batch[:, :PAST])
        optimizer.zero_grad()
        loss(model(past), batch[:, PAST:]).backward()
        optimizer.step()
        schedule.step()
    return model.eval()


def draw(truth: Tensor, forecasts: dict[str, Tensor]) -> Figure:
    """The held-out stretches that have a spike, each shifted so that its own peak is at 0."""
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = {"The neuron's spikes": truth}
    panels |= {f"Forecast after training with {name}": each for name, each in forecasts.items()}
    spiking = truth.amax((1, 2)) > SPIKE
    axes = figure.subplots(1, 3, sharex=True, sharey=True)
    for ax, (title, curves), color in zip(axes, panels.items(), ("0.3", "C0", "C3"), strict=True):
        heights, places = curves[spiking, :, 0].max(1)
        times = torch.arange(FUTURE) - places[:, None]
        ax.plot(times[::8].T, curves[spiking, :, 0][::8].T, color=color, linewidth=1, alpha=0.25)
        ax.axhline(heights.median(), color="black", linestyle="--", linewidth=1)
        ax.set(title=f"{title}\nmedian peak {heights.median():.1f}", xlabel="steps from the peak")
    axes[0].set(xlim=(-20, 20), ylabel="potential, in standard deviations")
    return figure


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    training, held_out = windows()
    losses = {"MSE": nn.MSELoss(), "soft-DTW": softdtw.nn.SoftDTWLoss()}
    models = {name: train(name, loss, training.to(device)).cpu() for name, loss in losses.items()}
    with torch.no_grad():
        forecasts = {name: model(held_out[:, :PAST]) for name, model in models.items()}
    truth = held_out[:, PAST:]
    for name, forecast in forecasts.items():
        error, warped = nn.functional.mse_loss(forecast, truth), softdtw.dtw(forecast, truth).mean()
        print(f"trained with {name:8}  held-out MSE {error:.2f}  DTW {warped:.1f}")
    draw(truth, forecasts).savefig(PICTURE, dpi=90)
    print(f"saved {PICTURE}")


if __name__ == "__main__":
    main()

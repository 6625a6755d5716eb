"""The demonstration, an episode of the agent, and the true returns."""

import torch
from matplotlib.figure import Figure
from torch import Tensor

from experiments.simulator.data import Task
from softdtw.rewards import standardized

MOST_FEATURES = 6


def draw(task: Task, episode: Tensor, returns: dict[str, Tensor], other_space: bool) -> Figure:
    figure = Figure(figsize=(10, 2.8), dpi=100, layout="constrained")
    shown, agent, compared = figure.subplots(1, 3, width_ratios=[3, 3, 2])
    figure.suptitle(task.simulator.name)
    shown.plot(standardized(task.shown, task.shown)[:, :MOST_FEATURES], lw=1.2)
    agent.plot(standardized(episode, episode if other_space else task.shown)[:, :MOST_FEATURES])
    agent.sharey(shown)
    agent.autoscale()
    shown.set(xlabel="frame", ylabel="standardised features")
    shown.set_title(f"demonstration: {task.shown.shape[1]} features", size=10)
    agent.set(xlabel="step")
    agent.set_title(f"agent: {episode.shape[1]} features", size=10)
    for place, each in enumerate(returns.values()):
        compared.plot(place + torch.linspace(-0.2, 0.2, len(each)), each, ".", c="0.3", ms=4)
    compared.set_xticks(range(len(returns)), list(returns))
    compared.set_title("true returns from new starts", size=10)
    return figure

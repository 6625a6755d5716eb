"""A policy evolved on rewards from its alignment with the demonstration."""

from typing import Any, Literal

import torch
from matplotlib.figure import Figure
from torch import Tensor

from experiments.base import Experiment
from experiments.simulator.data import Task
from experiments.simulator.episodes import random_seeds
from experiments.simulator.picture import draw
from experiments.simulator.scores import SCORES
from experiments.simulator.search import Evolution, try_candidates
from softdtw.core.checks import check_count

FIRST_FRACTION = 0.05  # of the demonstration, when the curriculum begins
LEAST_STEPS = 4


class Learner(Experiment):
    """CMA-ES over a small policy. A step is a generation, and never sees the true reward.

    Args:
        reward: `softdtw.alignment_rewards`, or one of two baselines.
        other_space: the demonstration has other features than the agent: use Gromov-DTW.
        curriculum: the fraction of training over which the episodes and the demonstration grow
            from their first twentieth to their whole length.
        population: the candidates in a generation.
        spread: the standard deviation of the first generation's weights.
        degree: of the policy's polynomial; by default 2 if that takes few weights, and else 1.
        test_episodes: how many whole episodes, from new starts, give the final figures.
    """

    def __init__(
        self,
        reward: Literal["alignment", "step_by_step", "transport"] = "alignment",
        other_space: bool = False,
        curriculum: float = 0.0,
        population: int = 32,
        spread: float = 2.0,
        degree: Literal[1, 2] | None = None,
        test_episodes: int = 32,
    ) -> None:
        super().__init__()
        check_count(population, "population", 4)
        check_count(test_episodes, "test_episodes")
        if spread <= 0 or not 0 <= curriculum <= 1:
            raise ValueError(f"need spread > 0 and 0 ≤ curriculum ≤ 1, got {spread}, {curriculum}")
        self.automatic_optimization = False
        self.score, self.other_space, self.curriculum = SCORES[reward], other_space, curriculum
        self.population, self.spread, self.degree = population, spread, degree
        self.test_episodes = test_episodes

    def build(self, data: Task) -> None:
        own, shown = data.simulator.features, data.shown.shape[1]
        if own != shown and not self.other_space:
            raise ValueError(
                f"{data.simulator.name} has {own} features but the demonstration has {shown}: "
                "leave out any actions and rewards, or use configs/imitation-gym-gromov.yaml"
            )
        self.task, self.policy = data, data.new_policy(self.degree)

    def configure_optimizers(self) -> Evolution:
        self.search = Evolution(self.policy.weights, self.population, self.spread)
        return self.search

    @torch.no_grad()
    def training_step(self, starts: Tensor) -> Tensor:
        growing = self.curriculum * self.trainer.max_steps
        fraction = FIRST_FRACTION ** max(0, 1 - self.global_step / growing) if growing else 1
        steps = max(LEAST_STEPS, round(fraction * self.task.horizon))
        target = self.task.shown[: 1 + round(steps / self.task.horizon * (len(self.task.shown) - 1))]

        # All ranks try the same candidates, each from starts of its own.
        candidates = self.search.ask(self.trainer.strategy.broadcast(*random_seeds(1)))
        tried = try_candidates(self.task.simulator, self.policy, candidates, starts.tolist(), steps)
        scores = self.score(tried.observations, target, self.other_space).to(self.device)
        scores = self.trainer.strategy.reduce(scores.view(self.population, -1).mean(1))
        self.optimizers().step(candidates=candidates, scores=scores)  # type: ignore[union-attr, call-overload]
        self.log_dict({"steps": float(steps), "true_return": tried.returns.mean()})
        return -scores.nanmedian() / len(target)

    def evaluate(self, data: Task) -> dict[str, Any]:
        """Mean true returns, and the score, which is 0 for random actions and 1 for the expert."""
        starts = random_seeds(self.test_episodes)
        controllers = {"random": data.simulator.random_controller, "agent": self.policy}
        controllers |= {"expert": data.expert} if data.expert else {}
        self.returns = {
            name: data.simulator.run(each, starts).returns for name, each in controllers.items()
        }
        means = {name: float(each.mean()) for name, each in self.returns.items()}
        results = {f"{name}_return": each for name, each in means.items()}
        if means.get("expert", -torch.inf) > means["random"]:
            gained = means["agent"] - means["random"]
            results["score"] = gained / (means["expert"] - means["random"])
        return results

    def draw(self, data: Task) -> Figure:
        episode = data.simulator.run(self.policy, [data.start or 0], data.horizon).observations[0]
        return draw(data, episode, self.returns, self.other_space)

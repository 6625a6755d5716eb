"""A policy evolved on rewards from its alignment with the demonstration."""

import math
import statistics
from functools import cached_property
from typing import Any, Literal

import torch
from matplotlib.figure import Figure
from torch import Tensor

from experiments.base import Experiment
from experiments.simulator.data import Task
from experiments.simulator.episodes import Controller, random_seeds
from experiments.simulator.picture import draw
from experiments.simulator.scores import SCORES
from experiments.simulator.search import Evolution, try_candidates
from softdtw.core.checks import check_count

# While a demonstration is translated, the episodes grow from their beginning to their whole
# length. Otherwise a long rest would hide the short swing that tells balancing from hanging.
FIRST_FRACTION, GROWING_FRACTION = 0.15, 0.6
LEAST_STEPS = 4


class Learner(Experiment):
    """CMA-ES over a small policy. A step is a generation, and never sees the true reward.

    A demonstration in another space is first translated: Gromov-DTW finds an episode of the same
    shape from the same start. That episode is then the demonstration, for all starts.

    Args:
        reward: `softdtw.alignment_rewards`, or one of two baselines.
        translation_steps: the generations under Gromov-DTW; 0 if the features are the agent's.
        population: the candidates in a generation.
        starts: the episodes that each is scored on, from new random starts.
        spread: the standard deviation of the first generation's weights.
        degree: of the policy's polynomial; by default 2 if that takes few weights, and else 1.
        test_steps: the final figures come from as many whole episodes as fit in these.
    """

    def __init__(
        self,
        reward: Literal["alignment", "step_by_step", "transport"] = "alignment",
        translation_steps: int = 0,
        population: int = 64,
        starts: int = 3,
        spread: float = 2.0,
        degree: Literal[1, 2] | None = None,
        test_steps: int = 8000,
    ) -> None:
        super().__init__()
        check_count(translation_steps, "translation_steps", 0)
        check_count(population, "population", 4)
        check_count(starts, "starts")
        check_count(test_steps, "test_steps")
        if not spread > 0:
            raise ValueError(f"spread must be above 0, got {spread}")
        self.automatic_optimization = False
        self.score, self.translation_steps = SCORES[reward], translation_steps
        self.population, self.starts, self.spread = population, starts, spread
        self.degree, self.test_steps = degree, test_steps

    def build(self, data: Task) -> None:
        own, shown = data.simulator.features, data.shown.shape[1]
        if own != shown and not self.translation_steps:
            raise ValueError(
                f"{data.simulator.name} has {own} features but the demonstration has {shown}: "
                "leave out any actions and rewards, or use configs/imitation-gym-gromov.yaml"
            )
        if self.translation_steps and data.start is None:
            raise ValueError(
                "a demonstration in another space is matched from its own start: give "
                "--data.start, a seed at which the environment resets to about the same state"
            )
        self.task, self.policy = data, data.new_policy(self.degree)

    def configure_optimizers(self) -> Evolution:
        # A translation has only one start, which leaves time for more candidates. Its policy
        # may fail from other starts in ways that a search from there does not mend, so the second
        # search begins afresh and has that policy only as one of its candidates.
        populations = {0: self.population * self.starts} | {self.translation_steps: self.population}
        self.search = Evolution(self.policy.weights, populations, self.spread)
        return self.search

    @torch.no_grad()
    def training_step(self, batch: Tensor) -> Tensor:
        task, translating = self.task, self.global_step < self.translation_steps
        if translating:
            progress = min(1, self.global_step / (GROWING_FRACTION * self.translation_steps))
            fraction, whole = FIRST_FRACTION ** (1 - progress), len(task.shown) - 1
            target = task.shown[: 1 + max(LEAST_STEPS, round(fraction * whole))]
            steps = math.ceil((len(target) - 1) * min(1, task.horizon / whole))
            starts = [task.start or 0]
        else:
            target, steps, starts = self.target, task.horizon, random_seeds(self.starts)

        # All ranks try the same candidates, each from starts of its own.
        candidates = self.search.ask(self.trainer.strategy.broadcast(int(batch)))
        if self.translation_steps and not translating:
            candidates[0] = self.translator  # it draws the search for as long as it does well
        tried = try_candidates(task.simulator, self.policy, candidates, starts, steps)
        episodes = tried.observations
        if not translating:
            episodes, target = within_reach(episodes, target, steps)
        scores = self.score(episodes, target, translating).view(len(candidates), -1)
        scores = self.trainer.strategy.reduce(scores.mean(1).to(self.device))
        self.optimizers().step(candidates=candidates, scores=scores)  # type: ignore[union-attr, call-overload]
        self.log_dict({"steps": float(steps), "true_return": tried.returns.mean()})
        return -scores.nanmedian() / len(target)

    @property
    def translator(self) -> Tensor:
        """The weights whose episode was most like the demonstration in the other space."""
        candidates, scores = self.search.generations[self.translation_steps - 1]
        return candidates[scores.nan_to_num(-torch.inf).argmax()]

    @cached_property
    def target(self) -> Tensor:
        """The demonstration in the agent's space: as it was shown, or its best translation."""
        if not self.translation_steps:
            return self.task.shown
        task = self.task
        tried = try_candidates(
            task.simulator, self.policy, self.translator[None], [task.start or 0], task.horizon
        )
        return tried.observations[0]

    def evaluate(self, data: Task) -> dict[str, Any]:
        """Mean true returns, and the score, which is 0 for random actions and 1 for the expert."""
        starts = random_seeds(max(1, self.test_steps // data.simulator.time_limit))
        controllers: dict[str, Controller] = {"random": data.simulator.random_controller}
        controllers["agent"] = self.policy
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
        return draw(data, episode, self.returns, self.translation_steps > 0)


def within_reach(
    episodes: list[Tensor], demonstration: Tensor, horizon: int
) -> tuple[list[Tensor], Tensor]:
    """Both, cut off at twice the time that the median episode lasted.

    Were they charged for a whole demonstration that none gets near, policies would learn to fall
    cheaply rather than to last.
    """
    steps = min(horizon, 2 * statistics.median_high(len(each) - 1 for each in episodes))
    frames = math.ceil((len(demonstration) - 1) * steps / horizon)
    return [each[: 1 + steps] for each in episodes], demonstration[: 1 + frames]

"""The simulator's tables in docs/imitation.md: `python -m experiments.simulator.table`."""

import argparse
import statistics
import time

from experiments.simulator.scores import SCORES
from experiments.tables import fit, print_header, print_row

CONFIGS = ["imitation-gym", "imitation-gym-gromov"]
ENVIRONMENTS = ["Pendulum-v1", "MountainCarContinuous-v0", "InvertedPendulum-v5"]


def score_and_seconds(config: str, env: str, reward: str, seed: int) -> tuple[float, float]:
    began = time.process_time()
    run = fit(config, seed, f"--data.env={env}", f"--model.reward={reward}")
    return run.results["score"], time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configs", nargs="+", default=CONFIGS)
    parser.add_argument("--envs", nargs="+", default=ENVIRONMENTS)
    parser.add_argument("--rewards", nargs="+", default=list(SCORES), choices=list(SCORES))
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    for config in given.configs:
        print(f"\n{config}: the median score and its range\n")
        print_header("Environment", *given.rewards, "Most CPU seconds a run")
        every: dict[str, list[float]] = {reward: [] for reward in given.rewards}
        for env in given.envs:
            cells, longest = [], 0.0
            for reward in given.rewards:
                runs = [score_and_seconds(config, env, reward, k) for k in range(given.seeds)]
                scores, seconds = zip(*runs, strict=True)
                every[reward] += scores
                longest = max(longest, *seconds)
                median = statistics.median(scores)
                cells.append(f"{median:.2f} ({min(scores):.2f} to {max(scores):.2f})")
            print_row(env, *cells, round(longest))
        print_row("Mean of all runs", *(f"{statistics.mean(k):.2f}" for k in every.values()), "")


if __name__ == "__main__":
    main()

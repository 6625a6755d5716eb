"""The simulator's tables in docs/imitation.md: `python -m experiments.simulator.table`."""

import argparse
import statistics
import time

from experiments.simulator.experts import SCRIPTED
from experiments.simulator.scores import SCORES
from experiments.tables import fit, print_header, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configs", nargs="+", default=["imitation-gym", "imitation-gym-gromov"])
    parser.add_argument("--envs", nargs="+", default=list(SCRIPTED))
    parser.add_argument("--rewards", nargs="+", default=list(SCORES), choices=list(SCORES))
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    for config in given.configs:
        print(f"\n{config}: the median score and its range\n")
        print_header("Environment", *given.rewards, "Most CPU seconds a run")
        medians: dict[str, list[float]] = {reward: [] for reward in given.rewards}
        for env in given.envs:
            cells, seconds = [], []
            for reward in given.rewards:
                scores = []
                for seed in range(given.seeds):
                    began = time.process_time()
                    run = fit(config, seed, f"--data.env={env}", f"--model.reward={reward}")
                    scores.append(run.results["score"])
                    seconds.append(time.process_time() - began)
                medians[reward].append(statistics.median(scores))
                cells.append(f"{medians[reward][-1]:.2f} ({min(scores):.2f} to {max(scores):.2f})")
            print_row(env, *cells, round(max(seconds)))
        print_row("Mean", *(f"{statistics.mean(each):.2f}" for each in medians.values()), "")


if __name__ == "__main__":
    main()

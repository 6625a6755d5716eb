"""The table in docs/imitation.md: `python -m experiments.imitation.table`."""

import argparse
import statistics
import time

from experiments.tables import fit, print_header, print_row

MASS, CAR, MSE = "--model.vehicle=point_mass", "--model.vehicle=car", "--model.loss=mse"
SPIRALS = {
    "Same plane, soft-DTW, point mass": ("imitation", MASS),
    "Same plane, soft-DTW, car": ("imitation", CAR),
    "Embedded, Gromov-DTW, point mass": ("imitation-gromov", MASS),
    "Embedded, Gromov-DTW, car": ("imitation-gromov", CAR),
    "Video, Gromov-DTW, point mass": ("imitation-video", MASS),
    "Video, Gromov-DTW, car": ("imitation-video", CAR),
    "Baseline: same plane, MSE, point mass": ("imitation", MASS, MSE),
    "Baseline: same plane, MSE, car": ("imitation", CAR, MSE),
    "Baseline: steady expert, MSE, point mass": ("imitation", MASS, MSE, "--data.unevenness=0"),
    "Baseline: video, pixel distance, car": ("imitation-video", "--data.frame_distance=pixels"),
}
HELIX, JOINTS = "--data.curve=helix", "--data.curve=joints"
HIGHER_DIMENSIONS = {
    "Helix, soft-DTW": ("imitation", HELIX),
    "Helix, embedded, Gromov-DTW": ("imitation-gromov", HELIX),
    "Seven joints, soft-DTW": ("imitation", JOINTS),
    "Seven joints, embedded, Gromov-DTW": ("imitation-gromov", JOINTS),
    "Baseline: helix, MSE": ("imitation", HELIX, MSE),
    "Baseline: seven joints, MSE": ("imitation", JOINTS, MSE),
}
LETTERS = {
    "Pen, same plane, soft-DTW, point mass": ("imitation", MASS),
    "Pen, embedded, Gromov-DTW, point mass": ("imitation-gromov", MASS),
    "Baseline: pen, same plane, MSE, point mass": ("imitation", MASS, MSE),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pen", help="a file of pen trajectories; seed k follows the kth")
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    print_header("Case", "Median error", "Range", "CPU seconds a run")
    cases = SPIRALS | HIGHER_DIMENSIONS | (LETTERS if given.pen else {})
    for name, (config, *options) in cases.items():
        errors, began = [], time.process_time()
        for seed in range(given.seeds):
            letter = [f"--data.path={given.pen}", f"--data.index={seed}"] if name in LETTERS else []
            errors.append(fit(config, seed, *options, *letter).results["path_error"])
        seconds = round((time.process_time() - began) / given.seeds)
        spread = f"{min(errors):.1%} to {max(errors):.1%}"
        print_row(name, f"{statistics.median(errors):.1%}", spread, seconds)


if __name__ == "__main__":
    main()

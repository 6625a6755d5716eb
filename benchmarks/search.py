"""Step rules and search, each beside its peer.

python -m benchmarks.search [steps] [find] [digits DATA/fsdd]
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import softdtw
from benchmarks.timing import duration, print_table, seconds, with_gradient
from examples.spoken_digits import spectrogram

Rows = Iterator[list[Any]]


def beside(job: str, ours: Any, peer: str, theirs: Any) -> list[str]:
    own, other = seconds(ours), seconds(theirs)
    return [job, duration(own), f"{duration(other)} ({peer})", f"{other / own:.3g}"]


def steps() -> Rows:
    import dtw
    import librosa
    from monotonic_alignment_search import maximum_path

    log_p = torch.randn(32, 512, 128).log_softmax(-1)
    cost, by_token, mask = -log_p, log_p.mT.contiguous(), torch.ones(32, 128, 512)
    ours = partial(softdtw.warping_path_from_cost, cost, steps="monotonic")
    theirs: Any = partial(maximum_path, by_token, mask)
    totals = [
        table.double()[tuple(path.T)].sum() for table, path in zip(log_p, ours(), strict=True)
    ]
    lead = (torch.stack(totals) - (theirs() * by_token.double()).sum((1, 2))).min()
    job = f"monotonic paths, 32 × 512 × 128 (least lead in log-probability: {lead:.0e})"
    yield beside(job, ours, "monotonic-alignment-search", theirs)

    def by_ctc(log_p: torch.Tensor) -> torch.Tensor:
        with_blank = torch.nn.functional.pad(log_p, (1, 0), value=-1e30).transpose(0, 1)
        tokens = torch.arange(1, 129).expand(32, -1)
        return torch.nn.functional.ctc_loss(
            with_blank, tokens, *torch.tensor([[512] * 32, [128] * 32])
        )

    forward_sum = with_gradient(partial(softdtw.soft_dtw_from_cost, steps="monotonic"), cost)
    job = "forward-sum loss and gradient, 32 × 512 × 128"
    yield beside(job, forward_sum, "torch's CTC", with_gradient(by_ctc, log_p))

    x, y = np.random.default_rng(0).normal(size=(2, 2000, 12))
    path: Any = partial(softdtw.warping_path, x, y, cost="euclidean")
    job = "`symmetric2` path, 2,000 × 12, float64"
    yield beside(job, partial(path, steps="symmetric2"), "dtw-python", partial(dtw.dtw, x, y))
    rule = softdtw.Steps((0, 0.5, 0.5), (2, 1, 1))
    options = {"weights_add": np.array(rule.penalties), "weights_mul": np.array(rule.weights)}
    theirs = partial(librosa.sequence.dtw, x.T, y.T, **options)
    job = "path with weights and penalties, 2,000 × 12, float64"
    yield beside(job, partial(path, steps=rule), "librosa", theirs)


def find() -> Rows:
    for n, features in (30, 1), (100, 1), (100, 12), (1000, 3):
        query, recording = (
            torch.randn(n, features).cumsum(0),
            torch.randn(10**6, features).cumsum(0),
        )
        one = seconds(partial(softdtw.dtw, query, recording, subsequence=True))
        twenty = seconds(partial(softdtw.find, query, recording, 20))
        yield [f"{n:,} × {features}", duration(one), duration(twenty), f"{twenty / one:.2f}"]


def collapsed_matches(folder: Path, **options: Any) -> tuple[int, int, int]:
    """Look for each spoken digit among the speaker's ten digits of another take, joined in one.

    Returns how many matches are under half the query, how many lie on the right digit, and all.
    """
    paths, collapsed, right = sorted(folder.glob("[0-9]_*_[05].wav")), 0, 0
    for path in paths:
        digit, speaker, take = path.stem.split("_")
        others = [spectrogram(folder / f"{k}_{speaker}_{5 - int(take)}.wav") for k in range(10)]
        query, ends = spectrogram(path), np.cumsum([len(each) for each in others])
        _, (start,), (stop,) = softdtw.find(query, torch.cat(others), **options)
        collapsed += int(stop - start < len(query) / 2)
        right += int(np.searchsorted(ends, int(start + stop) // 2, "right") == int(digit))
    return collapsed, right, len(paths)


def digits(folder: Path) -> Rows:
    for cost in "sqeuclidean", "cosine":
        for name, penalty in ("default", None), ("0", 0.0):
            yield [cost, name, *collapsed_matches(folder, cost=cost, warp_penalty=penalty)]


def main(arguments: list[str]) -> None:
    torch.manual_seed(0)
    if "steps" in arguments or not arguments:
        print_table(["job", "softdtw", "peer", "times faster"], steps())
    if "find" in arguments or not arguments:
        print_table(["query", "subsequence `dtw`", "20 matches", "ratio (at most 3)"], find())
    if "digits" in arguments:
        header = ["cost", "penalty", "under half the query", "on the right digit", "of"]
        print_table(header, digits(Path(arguments[-1])))


if __name__ == "__main__":
    main(sys.argv[1:])

"""The GPU benchmark's rows and verdicts, on the CPU and with a clock that is made up."""

import pytest

from benchmarks import gpu as benchmark
from benchmarks.gpu import Row

ROWS = Row(2, 5, None, 1.0), Row(2, 5, 3, 1e-9), Row(2, 6, 2, divergence=True), Row(2, 8, 3, band=2)


@pytest.fixture(autouse=True)
def a_millisecond_each(monkeypatch):
    monkeypatch.setattr(benchmark, "seconds", lambda job: (job(), 1e-3)[1])


def test_each_row_is_judged_by_its_fastest_peer_and_by_its_target(capsys):
    work = benchmark.Workload(ROWS, all_pairs=(3, 5, 3), gromov=ROWS[1])
    slow = dict.fromkeys(map(str, ROWS[:3]), 7e-3)
    benchmark.report(work, "cpu", {"slow": slow, "quick": {str(ROWS[2]): 1.5e-3}})
    table = capsys.readouterr().out
    assert "| cost matrix, 2 × 5² | 1 ms | 7 ms | - | 7.0: met | 1 s: met |" in table
    assert "| series, 2 × 5 × 3 | 1 ms | 7 ms | - | 7.0: met | 0 µs: MISSED |" in table
    assert "| SoftDTWLoss, 2 × 6 × 2 | 1 ms | 7 ms | 1.5 ms | 1.5: MISSED | - |" in table
    assert "| series, ragged, band=2, 2 × 8 × 3 | 1 ms | - | - | - | - |" in table


@pytest.mark.parametrize("peer", benchmark.PEERS)
def test_a_peer_runs_every_kind_of_row(peer):
    pytest.importorskip(peer)
    assert [benchmark.time_loss(row, benchmark.PEERS[peer], "cpu") for row in ROWS] == [1e-3] * 4

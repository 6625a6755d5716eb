import numpy as np
import pytest
import torch
from torch.testing import assert_close

pytest.importorskip("lightning")
pytest.importorskip("jsonargparse")
pytest.importorskip("cmaes")
pytest.importorskip("gymnasium")

import gymnasium
from gymnasium.spaces import Box, Dict

from experiments.simulator.data import Task
from experiments.simulator.episodes import Simulator
from experiments.simulator.experts import SCRIPTED
from experiments.simulator.model import Learner, within_reach
from experiments.simulator.policy import Policy
from experiments.simulator.scores import by_transport, step_by_step
from softdtw.rewards import standardized
from tests.support.brief_runs import brief_run, brief_run_on, check_learns_and_resumes

CONFIGS = pytest.mark.parametrize(
    ("config", "stage"),
    [
        ("imitation-gym", "--model.translation_steps=0"),
        ("imitation-gym-gromov", "--model.translation_steps=1"),
    ],
)
BRIEF = "--data.horizon=12", "--model.population=8", "--model.test_steps=1"


class Homing(gymnasium.Env):
    """A user's own: named observations in large units, and a matrix of unbounded actions."""

    observation_space = Dict({"place": Box(-np.inf, np.inf, (2,))})
    action_space = Box(-np.inf, np.inf, (1, 2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 2)
        return {"place": 1e3 * self.place}, {}

    def step(self, action):
        self.place = self.place + 0.3 * np.tanh(action[0])
        distance = np.linalg.norm(self.place - 0.5)
        return {"place": 1e3 * self.place}, -distance, False, False, {}


gymnasium.register("Homing-v0", Homing, max_episode_steps=12)
HOMING = "--data.env=Homing-v0", "--model.test_steps=240"


def home(observations):
    return 3 * (0.5 - observations / 1e3)


def test_a_users_environment_is_learned_from_a_file_and_resumes(tmp_path):
    simulator = Simulator("Homing-v0")
    shown = simulator.run(home, [3]).observations[0]
    np.save(tmp_path / "shown.npy", shown[[0, 0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12]])
    options = *HOMING, f"--data.path={tmp_path / 'shown.npy'}"
    run = check_learns_and_resumes("imitation-gym", tmp_path, 60, *options)
    starts = list(range(20))
    policy = Policy.load(run.folder / "last.ckpt")
    random, agent, expert = (
        simulator.run(each, starts).returns.mean()
        for each in (simulator.random_controller, policy, home)
    )
    assert (agent - random) / (expert - random) > 0.8
    assert_close(policy(shown.numpy()), run.model.policy(shown))
    assert "score" not in run.results  # there is no expert to compare with


def test_a_translation_finds_the_episode_that_other_sensors_saw(tmp_path, monkeypatch):
    monkeypatch.setitem(SCRIPTED, "MountainCarContinuous-v0", lambda x: (x[:, 1:] * 200).tanh())
    options = "--data.env=MountainCarContinuous-v0", "--data.horizon=40", *BRIEF[1:]
    run = brief_run("imitation-gym-gromov", tmp_path, 11, *options, "--model.translation_steps=10")
    task, steps = run.datamodule, [row["steps"] for row in run.recorder.rows]
    assert steps == sorted(steps) and steps[0] < 10 and steps[-1] == 40
    inputs = torch.nn.functional.pad(run.model.target, (0, 1), value=1.0).double()
    fitted = inputs @ torch.linalg.lstsq(inputs, task.shown.double()).solution
    assert task.shown.shape[1] == 5
    assert (fitted - task.shown).square().mean() < 0.05 * task.shown.var(0).mean()


@pytest.mark.parametrize("translation_steps", [2, 6])
def test_a_run_resumes_before_and_after_its_translation(tmp_path, translation_steps):
    from experiments.runner import Runner

    options = *BRIEF, f"--model.translation_steps={translation_steps}"
    whole = brief_run("imitation-gym-gromov", tmp_path, 8, *options)
    half = brief_run("imitation-gym-gromov", tmp_path, 4, *options)
    resumed = Runner(["fit", f"--ckpt_path={half.folder}/last.ckpt", "--trainer.max_steps=8"])
    assert resumed.recorder.rows == whole.recorder.rows and resumed.results == whole.results


@CONFIGS
def test_config_runs_on_an_accelerator(accelerator, config, stage, tmp_path):
    run = brief_run_on(accelerator, config, tmp_path, 2, stage, *BRIEF)
    expected = brief_run(config, tmp_path, 2, stage, *BRIEF)
    assert run.recorder.rows == [pytest.approx(row, rel=0.02) for row in expected.recorder.rows]
    assert run.results.keys() == expected.results.keys()


def test_an_environment_without_a_script_gets_a_trained_expert():
    task = Task("Homing-v0", unevenness=0)
    assert (task.shown[-1] / 1e3 - 0.5).norm() < 0.15


def test_episodes_are_those_of_gymnasium_itself():
    name, starts = "MountainCarContinuous-v0", [1, 2, 3]
    found = Simulator(name).run(SCRIPTED[name], starts)
    for seed, observations, total in zip(starts, *found, strict=True):
        env = gymnasium.make(name)
        seen, rewards, ended = [env.reset(seed=seed)[0]], [], False
        while not ended:
            action = np.float32([1 if seen[-1][1] > 0 else -1])
            observation, reward, ended, *_ = env.step(action)
            seen, rewards = [*seen, observation], [*rewards, reward]
        assert_close(observations, torch.tensor(np.array(seen)))
        assert total == pytest.approx(sum(rewards)) and total > 85


def test_the_pendulums_expert_swings_up():
    ends = Simulator("Pendulum-v1").run(SCRIPTED["Pendulum-v1"], list(range(8))).observations
    assert min(each[-1, 0] for each in ends) > 0.99


def test_the_baselines_are_what_their_names_say():
    from scipy.optimize import linear_sum_assignment

    x, y = torch.randn(2, 9, 3)
    costs = torch.cdist(standardized(x, y), standardized(y, y))
    assert_close(step_by_step([x], y, False)[0], -costs.trace())
    assert_close(by_transport([x], y, False)[0], -costs[linear_sum_assignment(costs)].sum())
    elsewhere = y @ torch.randn(3, 5) + 1
    for baseline in step_by_step, by_transport:
        right, wrong = baseline([y, x], elsewhere, True)
        assert wrong < -1 and right > 0.02 * wrong


@pytest.mark.parametrize(
    ("task", "learner", "message"),
    [
        ({"env": "CartPole-v1"}, {}, "Discrete.*continuous ones are needed"),
        ({"env": "Pendulun-v1"}, {}, "cannot make Pendulun-v1.*Pendulum"),
        ({"path": "wide.npy"}, {}, "3 features but the demonstration has 4.*imitation-gym-gromov"),
        ({"path": "wide.npy"}, {"translation_steps": 5}, "--data.start"),
        ({"unevenness": 2}, {}, "unevenness"),
        ({}, {"population": 1}, "population"),
    ],
)
def test_bad_options_are_named(task, learner, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("wide.npy", torch.randn(9, 4))
    with pytest.raises(ValueError, match=message):
        Learner(**learner).build(Task(horizon=5, **task))


def test_only_a_generation_that_ends_early_is_shown_less():
    demonstration = torch.randn(51, 2)
    falling = [torch.randn(1 + steps, 2) for steps in (5, 10, 100)]
    episodes, shown = within_reach(falling, demonstration, 100)
    assert [*map(len, episodes)] == [6, 11, 21]
    assert_close(shown, demonstration[:11])
    lasting = [torch.randn(1 + steps, 2) for steps in (5, 50, 100)]
    assert_close(within_reach(lasting, demonstration, 100), (lasting, demonstration))

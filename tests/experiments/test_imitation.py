import math

import numpy as np
import pytest
import torch

pytest.importorskip("lightning")
pytest.importorskip("jsonargparse")

from PIL import Image

from experiments.imitation.data import Demonstration
from experiments.imitation.model import Imitator
from experiments.imitation.paths import at_uneven_pace, spiral
from experiments.imitation.score import path_error
from experiments.imitation.vehicles import TIGHTEST_TURN, TOP_SPEED, make_vehicle
from experiments.imitation.video import film, track
from tests.support.brief_runs import brief_run, brief_run_on, check_learns_and_resumes

CONFIGS = pytest.mark.parametrize("config", ["imitation", "imitation-gromov", "imitation-video"])


def circle(radius):
    angle = torch.linspace(0, 2 * torch.pi, len(radius), dtype=torch.float64)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], 1)


@CONFIGS
def test_config_learns_and_resumes(config, tmp_path):
    options = "--model.steps=12", "--data.frames=20", "--model.curriculum=0"
    run = check_learns_and_resumes(config, tmp_path, 12, *options)
    with Image.open(run.folder / "animation.gif") as animation:
        assert animation.n_frames == 12


@CONFIGS
def test_config_runs_on_an_accelerator(accelerator, config, tmp_path):
    options = "--model.steps=4", "--data.frames=8"
    run = brief_run_on(accelerator, config, tmp_path, 2, *options)
    expected = brief_run(config, tmp_path, 2, *options, "--trainer.accelerator=cpu")
    assert run.recorder.rows == [pytest.approx(row, rel=0.02) for row in expected.recorder.rows]
    assert run.results == pytest.approx(expected.results, rel=0.02)


def test_the_agent_takes_its_dimensions_from_a_users_file(tmp_path):
    angle = torch.linspace(0, 2 * torch.pi, 40)
    path = torch.stack([angle.sin(), angle.cos(), angle / 3, (angle / 2).sin()], 1)
    np.save(tmp_path / "path.npy", 1e-3 * path + 1)
    run = brief_run(
        "imitation", tmp_path, 100, f"--data.path={tmp_path}/path.npy", "--model.steps=16"
    )
    assert run.model.rollout(5).shape == (5, 4) and run.results["path_error"] < 0.03


def test_an_agent_with_too_few_dimensions_is_warned_or_refused():
    helix = Demonstration(curve="helix")
    with pytest.warns(UserWarning, match="does not fit in 2 dimensions"):
        Imitator(loss="gromov_dtw", dimensions=2).build(helix)
    with pytest.raises(ValueError, match="agent has 2 dimensions and the demonstration 3"):
        Imitator(dimensions=2).build(helix)
    with pytest.raises(ValueError, match="car drives in 2 dimensions, not 3"):
        Imitator(vehicle="car").build(helix)


def test_the_curriculum_learns_a_users_path_in_three_dimensions(tmp_path):
    arc = circle(torch.ones(60))[:45]
    np.save(
        tmp_path / "arc.npy",
        1e3 * torch.cat([arc[:, :1], arc[:, 1:] * torch.tensor([0.6, 0.8])], 1),
    )
    options = f"--data.path={tmp_path / 'arc.npy'}", "--model.steps=16", "--model.vehicle=car"
    run = brief_run("imitation-gromov", tmp_path, 100, *options)
    shares = [row["share"] for row in run.recorder.rows]
    assert shares == sorted(shares) and shares[0] < 0.3 and shares[-1] == 1
    assert run.results["path_error"] < 0.03


def test_path_error_ignores_placement_and_pace():
    truth = spiral()
    axes = torch.linalg.qr(torch.randn(4, 2)).Q
    assert path_error(7 * at_uneven_pace(truth, 600, 0.9) @ axes.T + 3, truth)[0] < 1e-3
    assert path_error(truth * torch.tensor([-1, 1]), truth)[0] < 1e-3
    assert path_error(truth.flip(0), truth)[0] > 0.05
    assert path_error(torch.zeros(5, 2), truth)[0] > 0.2


def test_path_error_of_a_rippled_circle_is_the_ripples_size():
    ripple = 0.04 * torch.linspace(0, 12 * torch.pi, 900).sin()
    error, _ = path_error(circle(1 + ripple), circle(torch.ones(500)))
    assert error == pytest.approx(0.04 / math.sqrt(2) / 2, rel=0.05)


@pytest.mark.parametrize("name", ["point_mass", "car"])
def test_vehicles_keep_their_limits(name):
    step, at_rest, _ = make_vehicle(name, 2)
    states, dt = [torch.tensor(at_rest, dtype=torch.float64)], 0.01
    for _ in range(100):
        states.append(step(states[-1], torch.tensor([1e3, 1e3], dtype=torch.float64), dt))
    path = torch.stack(states)[:, :2]
    speeds = path.diff(dim=0).norm(dim=1) / dt
    assert speeds[0] < TOP_SPEED / 2 and speeds.max() == pytest.approx(TOP_SPEED, rel=1e-4)
    if name == "car":
        assert torch.pdist(path[50:]).max() / 2 == pytest.approx(TIGHTEST_TURN, rel=0.05)


def test_the_policy_reacts_to_the_state():
    model = Imitator()
    first = model.rollout(10)
    model.vehicle = model.vehicle._replace(at_rest=(0.5, 0.0, 0.0, 0.0))
    assert (model.rollout(10).diff(dim=0) - first.diff(dim=0)).abs().max() > 1e-3


def test_a_users_video_gives_the_distances_moved(tmp_path):
    """In colour, not square, dark on bright, noisy ground, and at rest most of the time."""
    places = [(2, 3)] * 12 + [(2, 7), (5, 11), (9, 14), (12, 18), (12, 23), (8, 26)]
    video = np.random.default_rng(0).integers(200, 210, (len(places), 16, 30, 3), np.uint8)
    for frame, (row, column) in zip(video, places, strict=True):
        frame[row : row + 3, column : column + 3] = 20
    np.save(tmp_path / "video.npy", video)
    found = Demonstration(str(tmp_path / "video.npy"), view="video")
    expected = torch.cdist(*[torch.tensor(places).float()] * 2)
    torch.testing.assert_close(found.distances, expected, atol=0.3, rtol=0)
    torch.testing.assert_close(torch.cdist(found.truth, found.truth), expected, atol=0.1, rtol=0)


@pytest.mark.parametrize("suffix", [".gif", ".mp4"])
def test_a_video_file_gives_the_path(tmp_path, suffix):
    """A red disc on green ground of the same mean brightness, larger than frames are kept."""
    av = pytest.importorskip("av")
    path, file = spiral()[::50], tmp_path / f"video{suffix}"
    places = np.stack(np.meshgrid(np.arange(160), np.arange(120)), -1)
    centres = (path - path.mean(0)).numpy() * 50 + [80, 60]
    discs = [np.linalg.norm(places - each, axis=-1)[..., None] < 7 for each in centres]
    frames = [np.where(each, [200, 30, 30], [30, 200, 30]).astype(np.uint8) for each in discs]
    if suffix == ".gif":
        first, *rest = map(Image.fromarray, frames)
        first.save(file, save_all=True, append_images=rest, duration=40)
    else:
        with av.open(file, "w") as container:
            stream = container.add_stream("mpeg4", rate=25, width=160, height=120)
            for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
                container.mux(stream.encode(frame))
    found = Demonstration(str(file), view="video")
    assert found.shown.shape == (40, 48, 64) and path_error(found.truth, path)[0] < 0.01
    with pytest.raises(ValueError, match=r"is a video.*imitation-video"):
        Demonstration(str(file))
    file.write_bytes(b"not a video")
    with pytest.raises(ValueError, match="damaged"):
        Demonstration(str(file), view="video")


def test_the_filmed_car_is_where_the_path_says():
    assert path_error(track(film(spiral()[::20])), spiral())[0] < 0.005


@pytest.mark.parametrize(
    ("array", "view", "message"),
    [
        (np.ones((9, 2)), "plane", "never moves"),
        (np.eye(3), "video", "has 3 features, but the video view needs 2"),
        (np.array([[0, 1], [np.nan, 2], [3, 4]]), "plane", "step 2: a gap"),
        (np.ones((6, 8, 8)), "embedded", "holds 6 series.*imitation-video"),
        (np.ones((6, 8, 8)), "video", "nothing moves"),
        (np.ones((6, 3, 8, 8)), "video", r"a video is \[time, height, width\]"),
        (np.full((6, 8, 8), np.nan), "video", "NaN"),
        (np.array([{}]), "video", "not a plain NumPy array"),
    ],
)
def test_bad_files_are_named(tmp_path, array, view, message):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(ValueError, match=message):
        Demonstration(str(tmp_path / "bad.npy"), view=view)


def test_soft_dtw_is_refused_across_spaces():
    with pytest.raises(ValueError, match=r"needs --model\.loss gromov_dtw"):
        Imitator(loss="soft_dtw").build(Demonstration(view="embedded"))

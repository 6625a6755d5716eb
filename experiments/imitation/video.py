"""Videos of one moving thing: made from a path, or read from a file."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

SIZE = 32
CAR = (2.2, 1.2)  # half its length and half its width, in pixels
VIDEO_SUFFIXES = (".mp4", ".gif", ".avi", ".mkv", ".mov", ".webm")
LONGEST_SIDE = 64  # of a decoded frame; comparing frames costs more than linearly in their pixels


def pixel_places(height: int, width: int) -> Tensor:
    """`[height, width, 2]`: each pixel's (x, y), with y pointing up."""
    return torch.stack(
        torch.meshgrid(torch.arange(width), torch.arange(height).flip(0), indexing="xy"), -1
    ).float()


def film(path: Tensor) -> Tensor:
    """`[time, 32, 32]`: a bright car that drives along `[time, 2]`, over dim, uneven ground."""
    low, high = path.aminmax(dim=0)
    centres = (path - (low + high) / 2) / (high - low).max() * (SIZE - 7) + (SIZE - 1) / 2
    headings = torch.view_as_complex(torch.gradient(path, dim=0)[0].contiguous()).angle()
    offsets = torch.view_as_complex(pixel_places(SIZE, SIZE) - centres[:, None, None])
    along_and_across = torch.view_as_real(offsets * torch.exp(-1j * headings)[:, None, None])
    cover = (torch.tensor(CAR) + 0.5 - along_and_across.abs()).clamp(0, 1).prod(-1)
    return torch.lerp(0.2 * torch.rand(SIZE, SIZE), torch.ones(()), cover)


def read_video(path: Path) -> Tensor | None:
    """`[time, height, width]` in grey, or None if the file is no video and no array of frames."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        frames = decoded(path)
    elif path.suffix.lower() == ".npy":
        try:
            frames = np.load(path, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{path} is damaged, or is not a plain NumPy array") from error
    else:
        return None
    if frames.ndim < 3:
        return None
    colours_are_last = frames.shape[3:] in ((), (1,), (3,), (4,))
    if not colours_are_last or min(frames.shape[:3]) < 4 or frames.dtype.kind not in "biuf":
        raise ValueError(
            f"{path}: a video is [time, height, width] or [time, height, width, colours], with at "
            f"least 4 frames of 4 × 4 pixels; got {frames.dtype} of shape {frames.shape}"
        )
    if not np.isfinite(frames).all():
        raise ValueError(f"{path}: the video holds NaN or infinity")
    video = torch.from_numpy(frames.astype(np.float32))
    return video if video.ndim == 3 else in_grey(video[..., :3])


def decoded(path: Path) -> np.ndarray:
    """`[time, height, width, 3]`, each frame shrunk as it is decoded."""
    try:
        import av
    except ImportError:
        raise ValueError(f'reading {path} needs PyAV: pip install -e ".[imitation]"') from None
    frames = []
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            for frame in container.decode(video=0):
                factor = min(1, LONGEST_SIDE / max(frame.width, frame.height))
                size = round(factor * frame.width), round(factor * frame.height)
                frames.append(frame.reformat(*size, "rgb24", interpolation="AREA").to_ndarray())
        return np.stack(frames)
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or holds no video") from error


def in_grey(video: Tensor) -> Tensor:
    """The mix of colours that changes most. Their mean would lose a red thing on green ground."""
    changes = video.diff(dim=0).flatten(0, 2)
    mix = torch.linalg.eigh(changes.T @ changes).eigenvectors[:, -1]
    return video @ (mix if mix.sum() >= 0 else -mix)


def foreground(video: Tensor) -> Tensor:
    """How far each pixel is from the still background, with the faint part dropped as noise."""
    # A frame counts once however long it lasts, or a thing that rests would become background.
    change = video.diff(dim=0).abs().flatten(1).amax(1)
    moving = video[1:][change >= 0.25 * change.max()]
    difference = (video - moving.median(0).values).abs()
    if not difference.any():
        raise ValueError("nothing moves in the video")
    lit = (difference - 0.2 * difference.max()).relu()
    if not (seen := lit.flatten(1).any(1)).all():
        frame = int(seen.byte().argmin()) + 1
        raise ValueError(f"nothing stands out from the background in frame {frame} of the video")
    return lit


def track(video: Tensor) -> Tensor:
    """`[time, 2]`: the foreground's centre of mass."""
    mass = foreground(video).flatten(1)
    return mass @ pixel_places(*video.shape[1:]).flatten(0, 1) / mass.sum(1, keepdim=True)

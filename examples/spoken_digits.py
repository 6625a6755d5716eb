"""Recognise spoken digits by the nearest neighbour among spectrograms of unequal length.

    python examples/spoken_digits.py FOLDER

FOLDER holds recordings of the Free Spoken Digit Dataset (Zohar Jackson and contributors,
CC BY-SA 4.0), named like `7_theo_0.wav`. Takes 0 to 4 are the test set.
"""

import argparse
import wave
from pathlib import Path

import torch
from torch import Tensor

import softdtw


def spectrogram(path: Path) -> Tensor:
    """`[frames, 32]`: the root of the energy in 32 bands, every 10 ms of 8 kHz, 16-bit sound."""
    with wave.open(str(path)) as file:
        samples = torch.frombuffer(bytearray(file.readframes(-1)), dtype=torch.int16).float()
    spectrum = torch.stft(samples, 256, 80, window=torch.hann_window(256), return_complex=True)
    return torch.avg_pool1d(spectrum.abs().T, 4).sqrt()


def main() -> None:
    parser = argparse.ArgumentParser(description="Recognise spoken digits with DTW.")
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("[0-9]_*_*.wav"))
    test = [path for path in paths if int(path.stem.split("_")[-1]) < 5]
    training = [path for path in paths if path not in test]
    if not test or not training:
        parser.error("the folder needs takes below 5 and from 5 on, named like 7_theo_0.wav")
    _, nearest = softdtw.nearest_neighbors(
        [spectrogram(path) for path in test],
        [spectrogram(path) for path in training],
        cost="cosine",
    )
    right = sum(path.name[0] == training[k].name[0] for path, k in zip(test, nearest, strict=True))
    print(f"{right} of {len(test)} digits recognised")


if __name__ == "__main__":
    main()

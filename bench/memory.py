"""Measure the peak resident memory of `bss debleed` on eight close microphones at 48 kHz, for two lengths.

The recording repeats a simulated minute. An hour needs 12 GB in the temporary directory. Linux only.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

import simulation
from simulation import Signals

MICROPHONE_COUNT = 8
SAMPLE_RATE = 48000
# A child starts with the peak memory of its parent, so a small process starts bss and prints its peak in KiB.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def simulate_minute(recordings: Signals) -> Signals:
    """Return one minute of the microphones, of shape (microphones, samples), from the voices in recordings."""
    rng = np.random.default_rng(1)
    voices = simulation.splice_recordings(recordings, MICROPHONE_COUNT, 60 * simulation.AUDIO_RATE, rng)
    x = simulation.simulate_room(
        simulation.apply_turn_taking(voices, rng),
        simulation.compute_circle_positions(MICROPHONE_COUNT, 1.5, 1.2),
        simulation.compute_circle_positions(MICROPHONE_COUNT, 1.3, 1.1),
    ).sum(0)
    x = signal.resample_poly(x, SAMPLE_RATE, simulation.AUDIO_RATE, axis=1)
    return np.asarray(0.9 * x / abs(x).max() + 1e-4 * rng.normal(size=x.shape))


def measure_debleed(program: Path, minute: Signals, minute_count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"microphone_{index + 1}.wav") for index in range(MICROPHONE_COUNT)]
        for path, samples in zip(paths, minute, strict=True):
            with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as file:
                for _ in range(minute_count):
                    file.write(samples)
        start_time = time.perf_counter()
        command = [sys.executable, "-c", LAUNCHER, program, "debleed", *paths, "-o", Path(directory, "out")]
        peak_kib = int(subprocess.check_output(list(map(str, command))))
        print(f"{minute_count} minutes: {peak_kib / 1024:.0f} MiB, {time.perf_counter() - start_time:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="path of the bss executable")
    parser.add_argument("--minutes", type=int, nargs="+", default=[6, 60], help="lengths of the recording")
    arguments = parser.parse_args()
    program = arguments.program.resolve()
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([program, "demo", "-o", directory], check=True, stdout=subprocess.DEVNULL)
        minute = simulate_minute(soundfile.read(Path(directory, "instant_truth.wav"))[0].T[:2])
    for minute_count in arguments.minutes:
        measure_debleed(program, minute, minute_count)


if __name__ == "__main__":
    main()

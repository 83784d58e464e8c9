"""Simulated recordings with known sources. Signals have shape (channels, samples)."""

from typing import Any

import mne
import numpy as np
import pyroomacoustics
from numpy.typing import NDArray
from scipy import signal

Signals = NDArray[Any]

AUDIO_RATE, EEG_RATE, LINE_FREQUENCY = 16000, 250, 50
ELECTRODES = (
    "Fp1 Fp2 AF3 AF4 F7 F3 Fz F4 F8 FC5 FC1 FC2 FC6 T7 C3 Cz C4 T8 CP5 CP1 CP2 CP6 P7 P3 Pz P4 P8 PO3 PO4 O1 Oz O2"
).split()


def splice_recordings(recordings: Signals, source_count: int, sample_count: int, rng: np.random.Generator) -> Signals:
    """Return independent sources, each a concatenation of one recording at random speeds and circular shifts."""
    sources = []
    for k in range(source_count):
        source = np.empty(0)
        while len(source) < sample_count:
            segment = signal.resample_poly(recordings[k % len(recordings)], rng.integers(80, 125), 100)
            source = np.concatenate([source, np.roll(segment, rng.integers(len(segment)))])
        sources.append(source[:sample_count] / source.std())
    return np.array(sources)


def mix_randomly(sources: Signals, rng: np.random.Generator) -> Signals:
    """Mix sources with a random square matrix of condition number 5, and normalise the peak to 0.9."""
    n = len(sources)
    left, _, right = np.linalg.svd(rng.normal(size=(n, n)))
    x: Signals = (left * np.linspace(1, 0.2, n)) @ right @ sources
    x *= 0.9 / np.abs(x).max()
    return x


def apply_turn_taking(voices: Signals, rng: np.random.Generator) -> Signals:
    """Gate voices into round-robin speaker turns of 2 to 5 s, which overlap by up to 0.5 s."""
    gates, start, speaker = np.zeros(voices.shape), 0, 0
    while start < voices.shape[1]:
        length = int(rng.uniform(2, 5) * AUDIO_RATE)
        turn = gates[speaker % len(voices), start : start + length]
        turn[:] = signal.windows.tukey(length, 0.03)[: len(turn)]
        start, speaker = start + length + int(rng.uniform(-0.5, 0.3) * AUDIO_RATE), speaker + 1
    return np.asarray(voices * gates)


def compute_circle_positions(count: int, radius: float, height: float, rotation: float = 0) -> Signals:
    """Return (3, count) positions in metres, evenly spaced on a horizontal circle. rotation is in radians."""
    angles = rotation + 2 * np.pi * np.arange(count) / count
    return np.array([2.7 + radius * np.cos(angles), 2.1 + radius * np.sin(angles), np.full(count, height)])


def simulate_room(voices: Signals, speaker_positions: Signals, microphone_positions: Signals) -> Signals:
    """Return the source images, of shape (speakers, microphones, samples), in a room with an RT60 of 0.3 s."""
    dimensions = [6, 4.5, 2.7]
    absorption, order = pyroomacoustics.inverse_sabine(0.3, dimensions)
    room = pyroomacoustics.ShoeBox(
        dimensions, AUDIO_RATE, materials=pyroomacoustics.Material(absorption), max_order=order
    )
    for voice, position in zip(voices, speaker_positions.T, strict=True):
        room.add_source(position, signal=voice)
    room.add_microphone_array(microphone_positions)
    images = room.simulate(return_premix=True)[:, :, : voices.shape[1]]
    return np.asarray(images * 0.9 / np.abs(images.sum(0)).max())


def generate_band_noise(
    count: int, sample_count: int, low_hz: float, high_hz: float, rng: np.random.Generator
) -> Signals:
    """Return Gaussian noise of unit power at EEG_RATE, band-passed from low_hz to high_hz."""
    sections = signal.butter(2, [low_hz, high_hz], "band", fs=EEG_RATE, output="sos")
    noise = signal.sosfilt(sections, rng.normal(size=(count, sample_count + 30 * EEG_RATE)))[:, -sample_count:]
    return np.asarray(noise / noise.std(1, keepdims=True))


def simulate_eeg(sample_count: int, rng: np.random.Generator) -> tuple[Signals, Signals]:
    """Return the neural signal and the artifacts, in volts. Sources are dipoles in a uniform conductor."""
    positions = mne.channels.make_standard_montage("spherical_1005").get_positions()["ch_pos"]
    scalp = np.array([positions[name] / np.linalg.norm(positions[name]) for name in ELECTRODES])  # RAS axes
    time = np.arange(sample_count) / EEG_RATE

    def compute_dipole_field(position: Signals | list[float], moment: Signals | list[float]) -> Signals:
        offset = scalp - np.asarray(position)
        field = offset @ np.asarray(moment) / np.linalg.norm(offset, axis=1) ** 3
        return np.asarray(field[:, None] / np.abs(field).max())

    def generate_pulses(times: Signals, width: float) -> Signals:
        return np.asarray(np.exp(-0.5 * ((time - times[:, None]) / width) ** 2).sum(0))

    def draw_event_times(min_interval: float, max_interval: float) -> Signals:
        times = np.cumsum(rng.uniform(min_interval, max_interval, int(time[-1] / min_interval)))
        return np.asarray(times[times < time[-1]])

    brain = 0.5 * rng.normal(size=(len(scalp), sample_count))  # amplifier noise
    amplitude_spectrum = np.maximum(np.fft.rfftfreq(sample_count, 1 / EEG_RATE), 1) ** -0.75
    for k in range(60):
        background = np.fft.irfft(np.fft.rfft(rng.normal(size=sample_count)) * amplitude_spectrum, sample_count)
        envelope = np.exp(0.4 * generate_band_noise(2, sample_count, 0.05, 1, rng))
        time_course = (
            background / background.std() * envelope[0]
            + (k % 3 == 0) * generate_band_noise(1, sample_count, 9, 11, rng)[0] * envelope[1]
        )
        position = scalp[rng.integers(len(scalp))] * rng.uniform(0.4, 0.7) + 0.05 * rng.normal(size=3)
        brain += compute_dipole_field(position, rng.normal(size=3)) * time_course * 12 / np.sqrt(1 + k)

    eyes = [[side, 0.85, -0.35] for side in (-0.35, 0.35)]
    saccade_times = draw_event_times(1, 4)
    gaze = rng.normal(size=len(saccade_times) + 1)[np.searchsorted(saccade_times, time)]
    artifacts = (
        sum(compute_dipole_field(eye, [0, 0.5, 1]) for eye in eyes) * 90 * generate_pulses(draw_event_times(2, 6), 0.07)
    )
    artifacts = artifacts + sum(compute_dipole_field(eye, [1, 0, 0]) for eye in eyes) * 20 * gaze
    artifacts += (
        compute_dipole_field([-0.5, 0, -4], [1, 0.3, 0.2]) * 25 * generate_pulses(draw_event_times(0.8, 0.95), 0.012)
    )
    for name in ("T7", "T8"):
        muscle = scalp[ELECTRODES.index(name)]
        activation = np.minimum(1, generate_pulses(draw_event_times(5, 15), 0.8))
        artifacts += (
            compute_dipole_field(0.85 * muscle, muscle)
            * 25
            * activation
            * generate_band_noise(1, sample_count, 20, 110, rng)
        )
    artifacts += 5 * rng.lognormal(0, 0.5, (len(scalp), 1)) * np.sin(2 * np.pi * LINE_FREQUENCY * time)
    return 1e-6 * brain, 1e-6 * artifacts

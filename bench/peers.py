"""Benchmark bss against scikit-learn, Picard, pyroomacoustics, MNE, NumPy, pandas and pyedflib.

Each time is measured file to file, and is the minimum of up to nine runs. bss is timed as a whole process;
the peers run in-process, excluding Python's start-up. All data is simulated, or comes from `bss demo`.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

import mir_eval
import mne
import numpy as np
import pandas
import pyedflib
import pyroomacoustics
import soundfile
from mne_icalabel import label_components
from picard import picard
from scipy import optimize, signal
from sklearn.decomposition import FastICA

import simulation
from simulation import Signals, mix_randomly, splice_recordings

Separator = Callable[[Signals], Any]
Job = Callable[[], object]


@dataclass
class Bench:
    program: str
    directory: Path
    small: bool

    @property
    def output_directory(self) -> Path:
        return self.directory / "out"

    def select_size(self, full: int, small: int) -> int:
        return small if self.small else full

    def load_recordings(self) -> Signals:
        """Return the demo sources: two speakers, a guitar and a tabla."""
        return np.asarray(soundfile.read(self.directory / "demo/instant_truth.wav")[0].T)

    def run_bss(self, *args: str | Path) -> None:
        process = subprocess.run([self.program, *args], capture_output=True, text=True)
        if process.returncode not in (0, 3):  # 3 is a failed quality status; its outputs are still scored
            raise RuntimeError(process.stderr)

    def measure_seconds(self, job: Job) -> float:
        """Return the minimum duration of up to nine runs of job. The output directory is removed before each."""
        time.sleep(0.5)  # wait for idle BLAS threads to stop spinning
        durations: list[float] = []
        while len(durations) < self.select_size(9, 1) and sum(durations) < 3:
            rmtree(self.output_directory, ignore_errors=True)
            start_time = time.perf_counter()
            job()
            durations.append(time.perf_counter() - start_time)
        return min(durations)

    def run_peer_on_wav(self, separate: Separator, mixture: Path) -> None:
        x, rate = soundfile.read(mixture, dtype="float32")
        self.output_directory.mkdir()
        for k, source in enumerate(separate(x.T)):
            soundfile.write(self.directory / f"out/source_{k:02}.wav", source, rate, "FLOAT")

    def measure_copy_seconds(self, mixture: Path) -> float:
        """Return the I/O baseline: the time to read mixture and write the byte count of its sources, on one core."""
        info = soundfile.info(mixture)
        buffer = bytearray(1 << 18)

        def copy_bytes() -> None:
            self.output_directory.mkdir()
            with mixture.open("rb", buffering=0) as source, (self.directory / "out/copy").open("wb") as target:
                while source.readinto(buffer):
                    pass
                for _ in range(4 * info.channels * info.frames // len(buffer)):
                    target.write(buffer)

        return self.measure_seconds(copy_bytes)

    def compare_separators(
        self,
        title: str,
        mixture: Path,
        peers: dict[str, Separator],
        flags: dict[str, list[str]],
        compute_quality: Callable[[Signals], float],
        debleed: bool = False,
    ) -> None:
        jobs: dict[str, Job] = {name: partial(self.run_peer_on_wav, peer, mixture) for name, peer in peers.items()}
        for name, extra_flags in flags.items():
            jobs[name] = partial(self.run_bss, "separate", mixture, "-o", self.output_directory, *extra_flags)
        if debleed:
            jobs["bss debleed"] = partial(self.run_bss, "debleed", mixture, "-o", self.output_directory)

        def compute_score() -> float:
            if (debleed_output := self.output_directory / mixture.name).exists():
                return compute_quality(soundfile.read(debleed_output)[0].T)
            paths = sorted(self.output_directory.glob("source_*.wav"))
            return compute_quality(np.array([soundfile.read(path)[0] for path in paths]))

        print(f"\n{title}\n  {'I/O baseline':18} {1000 * self.measure_copy_seconds(mixture):9.1f} ms")
        self.compare_jobs(jobs, compute_score)

    def compare_jobs(self, jobs: dict[str, Job], compute_score: Callable[[], float]) -> None:
        """Time each job and score its output files. jobs must list the peers before bss."""
        fastest_peer_seconds = float("inf")
        for name, job in jobs.items():
            elapsed, speedup = self.measure_seconds(job), ""
            if name.startswith("bss"):
                speedup = f"{fastest_peer_seconds / elapsed:5.1f}x the fastest peer"
            else:
                fastest_peer_seconds = min(fastest_peer_seconds, elapsed)
            print(f"  {name:18} {1000 * elapsed:9.1f} ms {compute_score():6.1f} dB  {speedup}", flush=True)


def separate_fastica(x: Signals) -> Any:
    return FastICA(whiten_solver="eigh", random_state=1).fit_transform(x.T).T


def separate_auxiva(x: Signals) -> Any:
    transform = signal.ShortTimeFFT(signal.get_window("hann", 4096), 1024, 1)
    separated = pyroomacoustics.bss.auxiva(transform.stft(x).T, n_iter=50, model="gauss")
    return transform.istft(separated.T, k1=x.shape[1])


def compute_mean_snr(reference: Signals, outputs: Signals) -> float:
    """Return the mean scale-invariant SNR in dB, under the optimal assignment of outputs to references."""
    squared_correlation = np.corrcoef(outputs, reference)[: len(outputs), len(outputs) :] ** 2
    paired = squared_correlation[optimize.linear_sum_assignment(squared_correlation, maximize=True)]
    return float(np.mean(10 * np.log10(paired / (1 - paired))))


def separate_at_reference_channels(x: Signals, fft_size: int, separate: Callable[[Signals], Signals]) -> Any:
    """Run an STFT-domain separator from (frames, bins, channels) to (channels, frames, bins, sources).

    Like bss, return each source's image at one reference channel: the one where its power is highest.
    """
    transform = signal.ShortTimeFFT(signal.get_window("hann", fft_size), fft_size // 4, 1)
    images = separate(transform.stft(x).T)
    reference_channels = (np.abs(images) ** 2).sum((1, 2)).argmax(0)
    return transform.istft(np.array([images[c, :, :, k].T for k, c in enumerate(reference_channels)]), k1=x.shape[1])


def build_convolutive_peers(source_count: int) -> dict[str, Separator]:
    """AuxIVA runs with two source models, since neither is always better. Only its best outputs are scored."""

    def estimate_auxiva_images(x: Signals, **options: Any) -> Signals:
        y = pyroomacoustics.bss.auxiva(x, proj_back=False, **options)
        return np.array([y * pyroomacoustics.bss.projection_back(y, channel.T).conj() for channel in x.T])

    def estimate_fastmnmf2_images(x: Signals) -> Signals:
        np.random.seed(1)
        return np.asarray(pyroomacoustics.bss.fastmnmf2(x, n_src=source_count, n_iter=30, mic_index="all"))

    laplace = partial(estimate_auxiva_images, n_src=source_count, n_iter=30)
    gauss = partial(estimate_auxiva_images, model="gauss", n_iter=50)
    return {
        "AuxIVA Laplace": partial(separate_at_reference_channels, fft_size=4096, separate=laplace),
        "AuxIVA Gauss": partial(separate_at_reference_channels, fft_size=2048, separate=gauss),
        "FastMNMF2": partial(separate_at_reference_channels, fft_size=2048, separate=estimate_fastmnmf2_images),
    }


def compute_image_snr(images: Signals, outputs: Signals) -> float:
    """Like compute_mean_snr, against the best-correlated image of each source. An unmatched source scores 0 dB."""
    n = len(outputs)
    squared_correlation = np.array([(np.corrcoef(outputs, image)[:n, n:] ** 2).max(1) for image in images])
    paired = squared_correlation[optimize.linear_sum_assignment(squared_correlation, maximize=True)]
    return float(np.sum(10 * np.log10(paired / (1 - paired))) / len(images))


def benchmark_conversation(
    bench: Bench,
    title: str,
    seconds: int,
    speaker_positions: Signals,
    microphone_positions: Signals,
    take_turns: bool,
    debleed: bool = False,
) -> None:
    rng, mixture, speaker_count = np.random.default_rng(1), bench.directory / "mixture.wav", speaker_positions.shape[1]
    voices = splice_recordings(bench.load_recordings()[:2], speaker_count, simulation.AUDIO_RATE * seconds, rng)
    images = simulation.simulate_room(
        simulation.apply_turn_taking(voices, rng) if take_turns else voices, speaker_positions, microphone_positions
    )
    x = images.sum(0)
    x += rng.normal(size=x.shape) * x.std() * 10 ** (-50 / 20)
    soundfile.write(mixture, x.T, simulation.AUDIO_RATE, "PCM_16")
    title = f"{title}, {seconds} s: mean SNR, from {compute_image_snr(images, x):.1f} dB at the microphones"
    peers = build_convolutive_peers(speaker_count)
    bench.compare_separators(title, mixture, peers, {"bss": []}, partial(compute_image_snr, images), debleed)


def benchmark_podcasts(bench: Bench) -> None:
    speaker_positions = simulation.compute_circle_positions(3, 0.8, 1.2)
    microphone_positions = simulation.compute_circle_positions(3, 0.6, 1.1)
    benchmark_conversation(
        bench,
        "Podcast: 3 speakers, 3 close microphones",
        bench.select_size(60, 12),
        speaker_positions,
        microphone_positions,
        take_turns=True,
        debleed=True,
    )


def benchmark_arrays(bench: Bench) -> None:
    seconds = bench.select_size(30, 10)
    speaker_positions = simulation.compute_circle_positions(3, 1.2, 1.2, 0.3)
    microphone_positions = simulation.compute_circle_positions(4, 0.05, 0.8)
    benchmark_conversation(
        bench,
        "3 alternating speakers, array of 4 microphones",
        seconds,
        speaker_positions,
        microphone_positions,
        take_turns=True,
    )
    benchmark_conversation(
        bench,
        "3 overlapping speakers, array of 4 microphones",
        seconds,
        speaker_positions,
        microphone_positions,
        take_turns=False,
    )


def clean_with_iclabel(input_path: Path, output_path: Path) -> None:
    """Notch-filter, fit Picard on 1 to 100 Hz with an average reference, and remove ICLabel's artifact components."""
    raw = mne.io.read_raw_edf(input_path, preload=True).set_montage("spherical_1005")
    raw.notch_filter(simulation.LINE_FREQUENCY).set_eeg_reference("average")
    training_set = raw.copy().filter(1, 100)
    options = {"ortho": False, "extended": True}
    ica = mne.preprocessing.ICA(len(raw.ch_names) - 1, method="picard", fit_params=options, random_state=1)
    labels = label_components(training_set, ica.fit(training_set), "iclabel")["labels"]
    ica.apply(raw, exclude=[k for k, label in enumerate(labels) if label not in ("brain", "other")]).export(output_path)


def benchmark_cleaning(bench: Bench) -> None:
    seconds = bench.select_size(300, 60)
    input_path = bench.directory / "eeg.edf"
    output_path = bench.output_directory / "eeg.edf"
    brain, artifacts = simulation.simulate_eeg(seconds * simulation.EEG_RATE, np.random.default_rng(1))
    info = mne.create_info(simulation.ELECTRODES, simulation.EEG_RATE, "eeg")
    mne.io.RawArray(brain + artifacts, info).export(input_path)

    def compute_snr(path: Path) -> float:
        """Return the SNR in dB after a 1 Hz high-pass and average referencing, which either method may apply."""
        sections = signal.butter(4, 1, "high", fs=simulation.EEG_RATE, output="sos")
        reference, estimates = (
            signal.sosfiltfilt(sections, x - x.mean(0)) for x in (brain, mne.io.read_raw(path).get_data())
        )
        return float(10 * np.log10(reference.var() / (estimates - reference).var()))

    def run_with_output_directory(job: Job) -> None:
        bench.output_directory.mkdir()
        job()

    input_snr = compute_snr(input_path)
    print(f"\nEEG of {len(brain)} channels, {seconds} s: SNR of the neural signal, from {input_snr:.1f} dB")
    jobs = {
        "MNE and ICLabel": partial(clean_with_iclabel, input_path, output_path),
        "bss": partial(bench.run_bss, "clean", input_path, "-o", output_path),
    }
    bench.compare_jobs(
        {name: partial(run_with_output_directory, job) for name, job in jobs.items()}, partial(compute_snr, output_path)
    )


def run_peer_on_npy(bench: Bench, separate: Separator, path: Path, name: str) -> None:
    bench.output_directory.mkdir(exist_ok=True)
    np.save(bench.output_directory / name, separate(np.load(path).T).T)


def benchmark_pca(bench: Bench) -> None:
    rng = np.random.default_rng(1)
    path = bench.directory / "wide.npy"
    channels = bench.select_size(1024, 128)
    component_count = 10
    x = mix_randomly(rng.laplace(size=(channels, 20000)), rng).astype("f4")
    np.save(path, x.T.copy())

    def project(x: Signals) -> Any:
        x = x - x.mean(1, keepdims=True)
        return np.linalg.eigh(x @ x.T)[1][:, -component_count:].T @ x

    exact = project(x.astype(float))
    print(
        f"\nThe first {component_count} principal components of {channels} x 20000: mean SNR against double precision"
    )
    jobs: dict[str, Job] = {
        "NumPy float32": partial(run_peer_on_npy, bench, project, path, "projected.npy"),
        "bss": partial(bench.run_bss, "pca", path, "--components", str(component_count), "-o", bench.output_directory),
    }
    bench.compare_jobs(jobs, lambda: compute_mean_snr(exact, np.load(bench.output_directory / "projected.npy").T))


def benchmark_wide(bench: Bench) -> None:
    rng, path = np.random.default_rng(1), bench.directory / "wide.npy"
    shape = (bench.select_size(128, 16), bench.select_size(100000, 20000))
    sources = np.vstack([rng.laplace(size=shape), rng.exponential(size=shape) - 1])
    np.save(path, mix_randomly(sources, rng).astype("f4").T.copy())
    print(f"\n{len(sources)} Laplace and exponential sources of {sources.shape[1]} samples: mean SNR")
    separate = partial(bench.run_bss, "separate", path, "-o", bench.output_directory)
    jobs: dict[str, Job] = {
        "FastICA float32": partial(run_peer_on_npy, bench, separate_fastica, path, "sources.npy"),
        "bss newton": partial(separate, "--algorithm", "newton"),
        "bss": separate,
    }
    bench.compare_jobs(jobs, lambda: compute_mean_snr(sources, np.load(bench.output_directory / "sources.npy").T))


def benchmark_batch(bench: Bench) -> None:
    rng, file_count = np.random.default_rng(1), bench.select_size(200, 10)

    def separate_files(input_directory: Path) -> None:
        for path in input_directory.iterdir():
            (bench.output_directory / path.name).mkdir(parents=True)
            run_peer_on_npy(bench, separate_fastica, path, f"{path.name}/sources.npy")

    def compute_score(references: list[Signals]) -> float:
        estimates = (np.load(bench.output_directory / f"{k}.npy/sources.npy").T for k in range(file_count))
        return float(np.mean(list(map(compute_mean_snr, references, estimates))))

    for channels in (8, 32):
        (input_directory := bench.directory / f"many{channels}").mkdir()
        references = [rng.laplace(size=(channels, 10000)).astype("f4") for _ in range(file_count)]
        for k, sources in enumerate(references):
            np.save(input_directory / f"{k}.npy", mix_randomly(sources, rng).T.astype("f4"))
        print(f"\n{file_count} files of {channels} x 10000: mean SNR")
        jobs: dict[str, Job] = {
            "a FastICA loop": partial(separate_files, input_directory),
            "bss": partial(bench.run_bss, "batch", input_directory, "-o", bench.output_directory),
        }
        bench.compare_jobs(jobs, partial(compute_score, references))


def benchmark_linear(bench: Bench) -> None:
    rng, mixture = np.random.default_rng(1), bench.directory / "mixture.wav"
    peers: dict[str, Separator] = {
        "FastICA float32": separate_fastica,
        "Picard": lambda x: picard(x.astype(float), ortho=False, extended=True, random_state=1)[2],
    }
    flags = {"bss newton": ["--algorithm", "newton"], "bss": []}
    for count, seconds in ((2, 10), (4, 180), (8, 120), (32, 10))[: bench.select_size(4, 1)]:
        sources = splice_recordings(bench.load_recordings(), count, 16000 * seconds, rng)
        soundfile.write(mixture, mix_randomly(sources, rng).T, 16000, "PCM_16")
        title = f"{count} channels, {seconds} s at 16 kHz: mean SNR"
        bench.compare_separators(title, mixture, peers, flags, partial(compute_mean_snr, sources))


def benchmark_rooms(bench: Bench) -> None:
    reference = soundfile.read(bench.directory / "demo/room_truth.wav")[0].T

    def compute_mean_sdr(outputs: Signals) -> float:
        return float(mir_eval.separation.bss_eval_sources(reference, outputs)[0].mean())

    mixture = bench.directory / "demo/room_mix.wav"
    bench.compare_separators(
        "The demo's convolutive mixture: mean SDR", mixture, {"AuxIVA": separate_auxiva}, {"bss": []}, compute_mean_sdr
    )


def benchmark_files(bench: Bench) -> None:
    rng, directory = np.random.default_rng(1), bench.directory
    table = 50 * rng.laplace(size=(16, 256 * 1000))
    np.savetxt(directory / "table.csv", table.T, "%.4f", ",")
    headers = pyedflib.highlevel.make_signal_headers([f"e{k}" for k in range(16)], physical_min=-999, physical_max=999)
    pyedflib.highlevel.write_edf(str(directory / "table.edf"), table, headers)
    reference, estimate = directory / "demo/instant_truth.wav", directory / "demo/instant_mix.wav"
    comparisons: list[tuple[str, Job, list[str | Path]]] = [
        ("read CSV; pandas", lambda: pandas.read_csv(directory / "table.csv"), ["info", directory / "table.csv"]),
        (
            "read EDF; pyedflib",
            lambda: pyedflib.highlevel.read_edf(str(directory / "table.edf")),
            ["info", directory / "table.edf"],
        ),
        (
            "score 4 sources; mir_eval",
            lambda: mir_eval.separation.bss_eval_sources(soundfile.read(reference)[0].T, soundfile.read(estimate)[0].T),
            ["score", "--reference", reference, "--estimate", estimate],
        ),
    ]
    print()
    for title, peer, args in comparisons:
        peer_seconds, bss_seconds = bench.measure_seconds(peer), bench.measure_seconds(partial(bench.run_bss, *args))
        speedup = peer_seconds / bss_seconds
        print(f"{title:32} {1000 * peer_seconds:8.1f} ms, bss {1000 * bss_seconds:7.1f} ms: {speedup:.1f}x", flush=True)


def main() -> None:
    suites = {
        "linear": benchmark_linear,
        "rooms": benchmark_rooms,
        "files": benchmark_files,
        "podcasts": benchmark_podcasts,
        "arrays": benchmark_arrays,
        "cleaning": benchmark_cleaning,
        "pca": benchmark_pca,
        "wide": benchmark_wide,
        "batch": benchmark_batch,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="path of the bss executable")
    parser.add_argument("jobs", nargs="*", choices=list(suites), help="the benchmarks to run (default: all)")
    parser.add_argument("--small", action="store_true", help="smoke test: run each job once on small inputs")
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    mne.set_log_level("error")
    with tempfile.TemporaryDirectory() as directory:
        bench = Bench(str(arguments.program.resolve()), Path(directory), arguments.small)
        bench.run_bss("demo", "-o", bench.directory / "demo")
        for name in arguments.jobs or suites:
            suites[name](bench)


if __name__ == "__main__":
    main()

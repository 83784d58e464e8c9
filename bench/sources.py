"""Benchmark the separation quality of bss on instantaneous mixtures of synthetic sources.

`bach-jordan` follows Bach and Jordan, "Kernel independent component analysis" (2002): i.i.d. sources with
18 densities, against FastICA. `structure` has sources with a spectrum or a changing variance, against
FastICA and two second-order methods. It needs NumPy, SciPy and scikit-learn.
"""

import argparse
import json
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import optimize, signal
from sklearn.decomposition import FastICA

Array = NDArray[np.float64]
Sampler = Callable[[Generator, int], Array]
FAILED_EXIT_CODE = 3  # some results have the status `failed`; they are scored too
SAMPLE_COUNT = 10_000
MODE_FREQUENCIES = (0.02, 0.05, 0.09, 0.14)  # cycles per sample


def mix_gaussians(*components: tuple[float, float, float]) -> Sampler:
    """Each component is a weight, a mean and a standard deviation."""
    weights, means, deviations = np.array(components).T

    def sample(rng: Generator, count: int) -> Array:
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        return np.asarray(means[chosen] + deviations[chosen] * rng.standard_normal(count))

    return sample


# The densities (a) to (r) of the paper.
DENSITIES: list[Sampler] = [
    lambda rng, count: rng.standard_t(3, count),
    lambda rng, count: rng.laplace(size=count),
    lambda rng, count: rng.random(count),
    lambda rng, count: rng.standard_t(5, count),
    lambda rng, count: rng.exponential(size=count),
    lambda rng, count: rng.laplace(rng.choice([-1, 1], count), np.sqrt(1 / 8)),
    *(mix_gaussians((1, -0.5, deviation), (1, 0.5, deviation)) for deviation in (0.15, 0.4, 0.5)),
    mix_gaussians((1, -0.5, 0.15), (3, 0.5, 0.15)),
    *(mix_gaussians((1, -0.7, deviation), (2, 0.5, deviation)) for deviation in (0.4, 0.5)),
    mix_gaussians((1, -1, 0.16), (2, -0.33, 0.16), (2, 0.33, 0.16), (1, 1, 0.16)),
    *(mix_gaussians((1, -edge, 0.2), (2, -0.2, 0.3), (2, 0.2, 0.3), (1, edge, 0.2)) for edge in (1, 0.7)),
    mix_gaussians((1, -1, 0.2), (2, -0.3, 0.2), (1, 0.3, 0.2), (1, 1.1, 0.2)),
    mix_gaussians((1, -1, 0.2), (3, -0.2, 0.3), (2, 0.3, 0.2), (0.5, 1, 0.2)),
    mix_gaussians((1, -0.8, 0.22), (2, -0.2, 0.3), (2, 0.2, 0.3), (1, 0.5, 0.2)),
]


def generate_autoregression(rng: Generator, poles: list[complex], innovation: str = "normal") -> Array:
    noise = getattr(rng, innovation)(size=2 * SAMPLE_COUNT)  # the first half is the transient
    return np.asarray(signal.lfilter([1], np.poly(poles).real, noise)[SAMPLE_COUNT:])


def generate_resonance(rng: Generator, frequency: float, damping_ratio: float) -> Array:
    pole = np.exp(2 * np.pi * frequency * (1j - damping_ratio))
    return generate_autoregression(rng, [pole, pole.conjugate()])


def generate_decay(rng: Generator, frequency: float) -> Array:
    exponent = 2 * np.pi * (frequency * (1j - 0.002) * np.arange(2000) + 1j * rng.random())
    return np.asarray(np.exp(exponent).real)


def generate_modulated_noise(rng: Generator) -> Array:
    return (rng.lognormal(0, 0.2, (10, 1)) * rng.standard_normal((10, SAMPLE_COUNT // 10))).ravel()


FAMILIES: dict[str, Callable[[Generator], list[Array]]] = {
    "Gaussian AR(1)": lambda rng: [generate_autoregression(rng, [pole]) for pole in (0.9, 0.6, 0.2, -0.5)],
    "Ambient vibration modes": lambda rng: [generate_resonance(rng, f, 0.02) for f in MODE_FREQUENCIES],
    "Free decay": lambda rng: [generate_decay(rng, f) for f in MODE_FREQUENCIES],
    "Broad rhythms": lambda rng: [generate_resonance(rng, f, 0.1) for f in (0.024, 0.04, 0.08, 0.12)],
    "Mild variance changes": lambda rng: [generate_modulated_noise(rng) for _ in range(4)],
    "Pulses, 20% duty": lambda rng: [rng.normal(rng.binomial(1, 0.2, SAMPLE_COUNT), 0.1) for _ in range(4)],
    "Equally low-passed Laplace noise": lambda rng: [generate_autoregression(rng, [0.95], "laplace") for _ in range(4)],
}


def generate_mixture(rng: Generator, sources: list[Array]) -> tuple[Array, Array]:
    """Returns a mixing matrix with a condition number below 2, and its product with the standardized sources."""
    left, _, right = np.linalg.svd(rng.standard_normal((len(sources), len(sources))))
    mixing = left @ np.diag(rng.uniform(1, 2, len(sources))) @ right
    return mixing, mixing @ np.array([(source - source.mean()) / source.std() for source in sources])


def run_bss(program: str, mixtures: list[Array]) -> list[Array]:
    with tempfile.TemporaryDirectory() as directory:
        inputs, outputs = Path(directory, "in"), Path(directory, "out")
        inputs.mkdir()
        names = [f"{index}.npy" for index in range(len(mixtures))]
        for name, mixture in zip(names, mixtures, strict=True):
            np.save(inputs / name, mixture.T)
        process = subprocess.run([program, "batch", inputs, "-o", outputs], capture_output=True)
        if process.returncode != FAILED_EXIT_CODE:
            process.check_returncode()
        return [np.array(json.loads((outputs / name / "model.json").read_text())["unmixing"]) for name in names]


def run_fastica(mixture: Array) -> Array:
    return np.asarray(FastICA(random_state=0).fit(mixture.T).components_)


def compute_lagged_covariances(z: Array) -> list[Array]:
    return [z[:, lag:] @ z[:, :-lag].T for lag in range(1, 101)]


def compute_block_covariances(z: Array) -> list[Array]:
    return [block @ block.T for block in np.array_split(z, 20, axis=1)]


def diagonalize_jointly(compute_matrices: Callable[[Array], list[Array]], mixture: Array) -> Array:
    """Whitens, and applies the Jacobi rotations of Cardoso and Souloumiac (1996)."""
    variances, axes = np.linalg.eigh(np.cov(mixture))
    unmixing = (axes / np.sqrt(variances)).T
    matrices = np.array([m + m.T for m in compute_matrices(unmixing @ mixture)])
    for i, j in 30 * list(combinations(range(len(mixture)), 2)):
        terms = matrices[:, i, i] - matrices[:, j, j] + 2j * matrices[:, i, j]
        angle, rotation = np.angle(np.sum(terms**2)) / 4, np.eye(len(mixture))
        rotation[np.ix_([i, j], [i, j])] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
        unmixing, matrices = rotation @ unmixing, rotation @ matrices @ rotation.T
    return np.asarray(unmixing)


def compute_amari_error(product: Array) -> float:
    """The paper's scale: from 0 to 100 (n - 1)."""
    magnitudes = np.abs(product)
    excess = sum(np.sum(magnitudes / magnitudes.max(axis, keepdims=True)) - len(product) for axis in (0, 1))
    return float(50 * excess / len(product))


def compute_mean_sir(product: Array) -> float:
    fractions = product**2 / np.sum(product**2, axis=1, keepdims=True)
    matched = fractions[optimize.linear_sum_assignment(fractions, maximize=True)]
    return float(np.mean(10 * np.log10(matched / np.maximum(1 - matched, 1e-12))))


def score_methods(
    program: str,
    trials: list[tuple[Array, Array]],
    peers: list[Callable[[Array], Array]],
    measure: Callable[[Array], float],
) -> list[float]:
    """Returns the mean score of each peer, and then that of bss."""
    mixings, mixtures = zip(*trials, strict=True)
    results = [*([peer(x) for x in mixtures] for peer in peers), run_bss(program, list(mixtures))]
    return [float(np.mean([measure(w @ a) for w, a in zip(result, mixings, strict=True)])) for result in results]


def benchmark_bach_jordan(program: str, rng: Generator) -> None:
    print("| Sources | Samples | FastICA | bss | Ratio |\n|---|---|---|---|---|")
    ratios = []
    sizes = ((2, 250, 300), (2, 1000, 200), (4, 1000, 60), (4, 4000, 60), (8, 2000, 30), (16, 4000, 12))
    for source_count, sample_count, trial_count in sizes:
        choices = rng.integers(len(DENSITIES), size=(trial_count, source_count))
        trials = [generate_mixture(rng, [DENSITIES[k](rng, sample_count) for k in row]) for row in choices]
        theirs, ours = score_methods(program, trials, [run_fastica], compute_amari_error)
        ratios.append(ours / theirs)
        print(f"| {source_count} | {sample_count:,} | {theirs:.1f} | {ours:.1f} | {ratios[-1]:.2f} |")
    print(f"\nGeometric mean of the ratios: {np.exp(np.mean(np.log(ratios))):.2f}\n")


def benchmark_structure(program: str, rng: Generator) -> None:
    print("| Sources | FastICA | SOBI | Block covariances | bss |\n|---|---|---|---|---|")
    peers: list[Callable[[Array], Array]] = [run_fastica]
    peers += [partial(diagonalize_jointly, f) for f in (compute_lagged_covariances, compute_block_covariances)]
    for name, generate in FAMILIES.items():
        scores = score_methods(
            program, [generate_mixture(rng, generate(rng)) for _ in range(8)], peers, compute_mean_sir
        )
        print(f"| {name} | {' | '.join(f'{score:.0f}' for score in scores)} |")


def main() -> None:
    benchmarks = {"bach-jordan": benchmark_bach_jordan, "structure": benchmark_structure}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="path of the bss binary")
    parser.add_argument("names", nargs="*", choices=list(benchmarks), help="benchmarks to run (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # FastICA does not converge on Gaussian sources
    for name in arguments.names or benchmarks:
        benchmarks[name](arguments.program, np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import bss


def make_read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        make_read_only,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: (500 * x).astype(np.int16),
        lambda x: x.astype(">f4"),
        np.ndarray.tolist,
    ],
)
def test_separate_accepts_any_memory_layout(mixture, assert_recovered, convert):
    estimates, result = bss.separate(convert(mixture))
    assert result.verdict == "separated"
    assert_recovered(estimates)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda x: np.where(x == x[7, 1], np.nan, x), r"x\[7, 1\] is nan"),
        (lambda x: x.astype(complex), "complex128"),
        (lambda x: x.astype(object), "object"),
        (lambda x: np.ma.masked_greater(x, 12), "masked"),
        (lambda x: x[:, 0], r"shape \(20000,\)"),
        (lambda x: x[None], "samples x channels"),
        (lambda x: x[:, :1], "^x: .*only one channel"),
        (lambda x: x.T, "20000 channels"),
    ],
)
def test_bad_input_is_an_error(mixture, convert, message):
    with pytest.raises(bss.BSSError, match=message):
        bss.separate(convert(mixture))


def test_unknown_options_are_errors(mixture):
    with pytest.raises(bss.BSSError, match="--no-such-option"):
        bss.separate(mixture, no_such_option=1)
    with pytest.raises(bss.BSSError, match="bigradient"):
        bss.separate(mixture, algorithm="fastica")


def test_poor_result_is_a_warning():
    with pytest.warns(bss.BSSWarning, match="Gaussian") as caught:
        bss.separate(np.random.default_rng(0).normal(size=(5000, 3)))
    assert caught[0].filename == __file__


def test_sample_rate_means_audio(mixture):
    assert bss.separate(mixture, 16000)[1].sources[0].channel == "ch1"
    assert not hasattr(bss.separate(mixture, 16000, audio=False)[1].sources[0], "channel")


def test_output_directory_is_kept(mixture, tmp_path):
    np.save(tmp_path / "-x.npy", mixture)
    bss.separate(tmp_path / "-x.npy", output=tmp_path / "out", report=True)
    assert {"model.json", "report.html"} <= set(os.listdir(tmp_path / "out"))


def test_score_and_compare_give_tables(sources, mixture):
    leaky = sources + 0.1 * sources[:, [1, 2, 0]] * sources.std(0) / sources.std(0)[[1, 2, 0]]
    scores = bss.score(sources - sources.mean(0), leaky - leaky.mean(0)).sources.to_pandas()
    np.testing.assert_allclose(scores["si_sdr_db"], 20, atol=0.1)
    ranking = bss.compare(mixture, sources, algorithm="newton", nonlinearity=["tanh", "cube"], trials=1).rows
    assert {"tanh", "cube"} <= set(ranking.to_pandas()["nonlinearity"])
    assert ranking[0].sir_db > 30


def test_interrupt_stops_the_command(monkeypatch):
    processes, start_process = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: processes.append(start_process(*a, **k)) or processes[-1])

    def interrupt(stage, fraction):
        assert stage and 0 <= fraction <= 1
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        bss.compare(length=250000, trials=100, progress=interrupt)
    assert processes[0].returncode not in (None, 0)


def test_only_numpy_is_required():
    program = "import sys; sys.modules.update(sklearn=None, mne=None, pandas=None); import bss; bss.separate; bss.ICA"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ImportError: bss.ICA needs sklearn" in done.stderr

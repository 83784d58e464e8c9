import matplotlib
import mne
import numpy as np
import pytest

import bss

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore::bss.BSSWarning")

NAMES = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2".split()
RATE = 200


def simulate_raw():
    """Returns 60 s of dipoles in a spherical head with blinks, and the same without the blinks."""
    rng, sample_count = np.random.default_rng(0), 60 * RATE
    info = mne.create_info(NAMES, RATE, "eeg").set_montage("easycap-M1")
    electrodes = np.array([channel["loc"][:3] for channel in info["chs"]])
    electrodes /= np.linalg.norm(electrodes, axis=1, keepdims=True)

    def compute_topography(position, moment):
        offsets = electrodes - position
        distances = np.linalg.norm(offsets, axis=1, keepdims=True)
        boundary = (electrodes + offsets / distances) / (distances + (electrodes * offsets).sum(1, keepdims=True))
        potentials = (2 * offsets / distances**3 + boundary) @ moment
        return (potentials - potentials.mean()) / np.ptp(potentials)

    topographies = np.array([compute_topography(rng.uniform(-0.4, 0.4, 3), rng.normal(size=3)) for _ in range(40)])
    spectra = np.fft.rfft(rng.laplace(size=(40, sample_count))) / np.sqrt(1 + np.fft.rfftfreq(sample_count, 1 / RATE))
    brain = 3e-5 * topographies.T @ np.fft.irfft(spectra) + 1e-6 * rng.normal(size=(len(NAMES), sample_count))
    times = np.arange(sample_count) / RATE
    blinks = np.exp(-(((times[:, None] - np.arange(2, 59, 3) - rng.uniform(-1, 1, 19)) / 0.1) ** 2)).sum(1)
    eyes = sum(compute_topography([x, 0.8, -0.2], [0, 0.5, 1]) for x in (-0.33, 0.33))
    raw = mne.io.RawArray(brain + 2e-4 * np.outer(eyes, blinks), info, first_samp=1000, verbose="error")
    return raw, brain


@pytest.fixture
def recording():
    return simulate_raw()


def test_clean_changes_only_the_samples(recording):
    raw, brain = recording
    trigger = mne.create_info(["a trigger with a long name"], RATE, "stim")
    raw.add_channels([mne.io.RawArray([np.arange(raw.n_times) % 7], trigger, first_samp=1000)], force_update_info=True)
    raw.set_annotations(mne.Annotations([3], [1], ["go"])).set_eeg_reference(projection=True)
    raw.info["bads"] = ["P8"]
    before = raw.get_data()

    cleaned, result = bss.clean(raw)

    assert result.verdict == "cleaned"
    assert np.std(cleaned.get_data("Fp1") - brain[0]) < np.std(before[0] - brain[0]) / 3
    np.testing.assert_array_equal(raw.get_data(), before)
    np.testing.assert_array_equal(cleaned.get_data([16, 19]), before[[16, 19]])
    assert (cleaned.first_samp, cleaned.info["bads"], cleaned.annotations) == (1000, ["P8"], raw.annotations)
    assert cleaned.info["projs"] == raw.info["projs"] and cleaned.get_montage() == raw.get_montage()


def test_fit_ica_works_with_mne(recording, tmp_path):
    raw, brain = recording
    raw.rename_channels({"Cz": "a channel with a long name"})
    raw.info["bads"] = ["P8"]
    ica = bss.fit_ica(raw)

    assert ica.exclude == ica.labels_["eog"] == [0] and "P8" not in ica.ch_names
    error, original_error = (np.std(x.get_data("Fp1") - brain[0]) for x in (ica.apply(raw.copy()), raw))
    assert error < original_error / 2
    np.testing.assert_allclose(ica.get_sources(raw).get_data().std(axis=1), 1, rtol=0.01)

    ica.save(tmp_path / "saved-ica.fif")
    loaded = mne.preprocessing.read_ica(tmp_path / "saved-ica.fif")
    assert (loaded.exclude, loaded.labels_) == (ica.exclude, ica.labels_)
    loaded.exclude = []
    np.testing.assert_allclose(loaded.apply(raw.copy()).get_data(), raw.get_data(), atol=1e-10)
    assert len(ica.plot_components([0, 1], show=False).axes) == 2
    assert ica.plot_sources(raw, show=False) and ica.plot_properties(raw, [0], show=False)


def test_fit_ica_scales_each_sensor_type(sources):
    info = mne.create_info(["a", "b", "c"], RATE, ["mag", "grad", "eeg"])
    mixing = np.array([[1, 0.5, 0.2], [0.4, 1, 0.6], [0.3, -0.7, 1]]) * [[1e-13], [1e-11], [1e-5]]
    raw = mne.io.RawArray(mixing @ sources.T, info)
    estimates = bss.fit_ica(raw).get_sources(raw).get_data()
    assert abs(np.corrcoef(sources.T, estimates)[:3, 3:]).max(axis=1).min() > 0.99


def test_other_objects_are_rejected(recording):
    with pytest.raises(TypeError, match="got ndarray"):
        bss.clean(recording[1])

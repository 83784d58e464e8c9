"""bss on MNE's Raw objects, which reach the command as FIF files."""

from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.io.constants import FIFF
from numpy.typing import NDArray

from ._arrays import fit_model
from ._command import Progress, open_workspace, run_command
from ._result import Result

# bss reads FIF in microvolts, femtotesla and picotesla per metre.
_MODEL_UNITS_PER_SI_UNIT = {FIFF.FIFF_UNIT_V: 1e6, FIFF.FIFF_UNIT_T: 1e15, FIFF.FIFF_UNIT_T_M: 1e12}
# The keys of ICA.labels_ for bss's classes of artifact, as MNE and ICLabel name them.
_ARTIFACT_LABELS = {"eyes": "eog", "heart": "ecg", "muscle": "muscle", "mains": "line_noise", "channel": "ch_noise"}
# FIF stores each channel's calibration as float32, so a sample that bss copied may come back changed by this fraction.
_CALIBRATION_TOLERANCE = 1e-6
# MNE has a fixed cost for each buffer of a FIF file, and by default one holds only a second.
_VALUES_PER_BUFFER = 2**16


def _save_raw(raw: mne.io.BaseRaw, workspace: Path) -> Path:
    if not isinstance(raw, mne.io.BaseRaw):
        raise TypeError(f"expected an mne.io.Raw, got {type(raw).__name__}")
    buffer_seconds = max(1, _VALUES_PER_BUFFER // len(raw.ch_names)) / raw.info["sfreq"]
    raw.save(path := workspace / "input_raw.fif", fmt="double", buffer_size_sec=buffer_seconds, verbose="error")
    return path


def clean(raw: mne.io.BaseRaw, *, progress: Progress = False, **options: object) -> tuple[mne.io.BaseRaw, Result]:
    """Runs ``bss clean``, and returns a cleaned copy of raw and the result.

    Only samples change; ``mark_bad=True`` also adds the bad channels and segments. With ``output="name_raw.fif"``,
    the cleaned file and any report are kept.
    """
    with open_workspace() as workspace:
        options = {"output": workspace / "cleaned_raw.fif"} | options
        result = run_command("clean", [_save_raw(raw, workspace)], options, workspace, progress)
        output = mne.io.read_raw_fif(str(options["output"]), preload=True, allow_maxshield="yes", verbose="error")

    def replace_samples(samples: NDArray[np.float64], ch_idx: int) -> NDArray[np.float64]:
        (replacement,) = output.get_data([ch_idx])
        is_copied = np.isclose(replacement, samples, rtol=_CALIBRATION_TOLERANCE, atol=0)
        return np.where(is_copied, samples, replacement)

    cleaned = raw.copy().load_data(verbose="error")
    cleaned.apply_function(replace_samples, picks=np.arange(len(raw.ch_names)), verbose="error")
    if options.get("mark_bad"):
        cleaned.info["bads"] = output.info["bads"]
        marks = output.annotations.copy()
        if marks.orig_time is None:  # set_annotations then counts from the first sample
            marks.onset -= output.first_time
        cleaned.set_annotations(marks)
    return cleaned, result


def fit_ica(raw: mne.io.BaseRaw, *, progress: Progress = False, **options: object) -> mne.preprocessing.ICA:
    """Runs ``bss separate``, and returns the decomposition as a fitted MNE object.

    ``labels_`` lists the components of each class, and ``exclude`` those that are artifacts. ``ICA.apply`` removes
    these whole, where :func:`clean` removes only the artifact's band and times.
    """
    with open_workspace() as workspace:
        model, result = fit_model(_save_raw(raw, workspace), options, workspace, progress)
    is_fitted = np.any(model["unmixing"], axis=0)
    names = [name for name, keep in zip(model["channels"], is_fitted, strict=True) if keep]
    info = mne.pick_info(raw.info, [raw.ch_names.index(name) for name in names])
    ica = _build_ica(info, np.array(model["mean"])[is_fitted], np.array(model["patterns"]).T[is_fitted])
    ica.n_samples_, ica.n_iter_ = raw.n_times, int(np.ceil(result.passes))
    for index, source in enumerate(result.sources):
        label = getattr(source, "label", "other")
        ica.labels_.setdefault(_ARTIFACT_LABELS.get(label, label), []).append(index)
        if label in _ARTIFACT_LABELS:
            ica.exclude.append(index)
    return ica


def _build_ica(info: mne.Info, mean: NDArray[Any], mixing: NDArray[Any]) -> mne.preprocessing.ICA:
    """Factors mixing, channels x components in bss's units, into MNE's orthonormal axes and square matrix."""
    component_count = mixing.shape[1]
    axes, singular_values, rotation = np.linalg.svd(mixing)
    variances = np.zeros(len(axes))
    variances[:component_count] = singular_values**2
    # The only method name that MNE allows for a decomposition that it did not fit.
    ica = mne.preprocessing.ICA(component_count, method="imported_eeglab", verbose="error")
    ica.current_fit, ica.info, ica.ch_names, ica.n_components_ = "raw", info, info.ch_names, component_count
    ica.pre_whitener_ = np.array([[1 / _MODEL_UNITS_PER_SI_UNIT.get(channel["unit"], 1)] for channel in info["chs"]])
    ica.pca_mean_, ica.pca_components_, ica.pca_explained_variance_ = mean, axes.T, variances
    ica.mixing_matrix_ = singular_values[:, None] * rotation
    ica.unmixing_matrix_ = rotation.T / singular_values
    ica.reject_ = None
    ica._update_ica_names()
    return ica

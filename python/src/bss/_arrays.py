"""The commands that take NumPy arrays."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._command import BSSError, Progress, open_workspace, run_command
from ._result import Result

#: An array of samples x channels, or the path of any file that bss reads.
Signal = ArrayLike | str | os.PathLike[str]


def save_signal(signal: Signal, name: str, workspace: Path) -> Path:
    """Returns the path of a file that holds the signal. name identifies it in messages."""
    if isinstance(signal, str | os.PathLike):
        return Path(signal)
    if np.ma.is_masked(signal):
        raise BSSError(f"{name} has masked values")
    array = np.asarray(signal)
    if array.dtype.kind not in "biuf":
        raise BSSError(f"{name} has the dtype {array.dtype}; expected real numbers")
    if array.ndim != 2:
        raise BSSError(f"{name} has the shape {array.shape}; expected samples x channels")
    if not np.isfinite(array).all():
        sample, channel = np.argwhere(~np.isfinite(array))[0]
        raise BSSError(f"{name}[{sample}, {channel}] is {array[sample, channel]}; expected finite values")
    return save_array(array, name, workspace)


def save_array(array: NDArray[Any], name: str, workspace: Path) -> Path:
    with open(path := workspace / name, "wb") as file:
        np.save(file, array, allow_pickle=False)
    return path


def describe_input(signal: Signal | None, sample_rate: float | None) -> dict[str, object]:
    """Returns the options with which the command reads every column of an array as a channel."""
    if signal is None or isinstance(signal, str | os.PathLike):
        return {"rate": sample_rate}
    return {"orientation": "columns", "all_channels": True, "rate": sample_rate, "audio": sample_rate is not None}


def fit_model(
    path: Path, options: dict[str, object], workspace: Path, progress: Progress
) -> tuple[dict[str, Any], Result]:
    """Returns the model.json of an unmixing matrix, and the result. No sources are written."""
    required = {"output": workspace / "out", "mixing": "instant", "no_sources": True}
    result = run_command("separate", [path], options | required, workspace, progress)
    return json.loads((workspace / "out" / "model.json").read_bytes()), result


def separate(
    x: Signal, sample_rate: float | None = None, *, progress: Progress = False, **options: object
) -> tuple[NDArray[np.float32], Result]:
    """Runs ``bss separate``, and returns the sources, samples x sources, and the result.

    With a sample rate in Hz, an array is audio unless ``audio=False``. With ``output=directory``, the model and any
    report are kept there.
    """
    with open_workspace() as workspace:
        options = {"output": workspace / "out"} | describe_input(x, sample_rate) | options | {"format": "npy"}
        result = run_command("separate", [save_signal(x, "x", workspace)], options, workspace, progress)
        return np.load(Path(str(options["output"]), result.files[0])), result


def compare(
    x: Signal | None = None,
    reference: Signal | None = None,
    sample_rate: float | None = None,
    *,
    progress: Progress = False,
    **options: object,
) -> Result:
    """Runs ``bss compare`` on x or, without it, on generated sources. ``result.rows`` is the ranking."""
    with open_workspace() as workspace:
        inputs = [] if x is None else [save_signal(x, "x", workspace)]
        if reference is not None:
            options["reference"] = save_signal(reference, "reference", workspace)
        return run_command("compare", inputs, describe_input(x, sample_rate) | options, workspace, progress)


def score(reference: Signal, estimate: Signal, *, progress: Progress = False, **options: object) -> Result:
    """Runs ``bss score``. ``result.sources`` has a row for each reference source."""
    with open_workspace() as workspace:
        options["reference"] = save_signal(reference, "reference", workspace)
        options["estimate"] = save_signal(estimate, "estimate", workspace)
        return run_command("score", [], describe_input(reference, None) | options, workspace, progress)

"""Blind source separation: a thin layer over the bss command. Arrays are samples x channels.

Keyword options are the command's flags with underscores: ``fixed_sign=True`` is ``--fixed-sign``.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._arrays import compare, score, separate
from ._command import BSSError, BSSWarning, find_binary
from ._result import Result, Table

if TYPE_CHECKING:
    from ._mne import clean as clean
    from ._mne import fit_ica as fit_ica
    from ._sklearn import ICA as ICA

__all__ = ["BSSError", "BSSWarning", "Result", "Table", "compare", "find_binary", "score", "separate"]

# These names need an extra, whose module is imported on first use.
_EXTRAS = {"ICA": "sklearn", "clean": "mne", "fit_ica": "mne"}


def __getattr__(name: str) -> Any:
    if name not in _EXTRAS:
        raise AttributeError(f"module 'bss' has no attribute {name!r}")
    extra = _EXTRAS[name]
    try:
        return getattr(import_module(f"._{extra}", __name__), name)
    except ModuleNotFoundError as error:
        raise ImportError(f"bss.{name} needs {error.name}: install bss with the extra [{extra}]") from error


def __dir__() -> list[str]:
    return [*__all__, *_EXTRAS]

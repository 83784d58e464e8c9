"""Runs the bss command, and turns its output into results, warnings and exceptions."""

import functools
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ._result import Result, convert_object

#: False hides progress, True prints it, and a function is called with the stage and its completed fraction.
Progress = bool | Callable[[str, float], object]

_EXIT_CODES_WITH_RESULT = (0, 3)  # 3: the outputs were written, and the verdict is "failed"
_VERDICTS_TO_WARN_OF = ("doubtful", "failed", "noisy")


class BSSError(ValueError):
    """bss rejected the input or the options, or could not finish."""


class BSSWarning(UserWarning):
    """The result is doubtful, or the input has a defect."""


@functools.cache
def find_binary() -> Path:
    """Returns the path of the bss command that was installed with this package."""
    name = "bss.exe" if os.name == "nt" else "bss"
    # The prefix is 1 level above the package with pip's --target, and up to 4 with the other schemes.
    prefixes = Path(__file__).parents[1:5]
    directories = [prefix / scripts for prefix in prefixes for scripts in ("bin", "Scripts")]
    for directory in [*directories, Path(sysconfig.get_path("scripts"))]:
        if (directory / name).is_file():
            return directory / name
    raise FileNotFoundError(f"there is no {name} in {sysconfig.get_path('scripts')}: install the package again")


@contextmanager
def open_workspace() -> Iterator[Path]:
    """Yields a temporary directory for the inputs and outputs of one run."""
    with tempfile.TemporaryDirectory(prefix="bss-") as directory:
        yield Path(directory)


def format_flags(options: Mapping[str, object]) -> list[str]:
    """Spells keyword options as flags. None and False give no flag, and a list repeats the flag."""
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, Iterable) and not isinstance(value, str):
            flags += [f"{flag}={item}" for item in value]
        elif value is not None and value is not False:
            flags.append(f"{flag}={value}")
    return flags


def run_command(
    command: str, inputs: Iterable[Path], options: Mapping[str, object], workspace: Path, progress: Progress
) -> Result:
    """Runs a subcommand and returns its result. Any exception, such as KeyboardInterrupt, kills the process."""
    flags = format_flags({**options, "json": True, "quiet": True, "progress": bool(progress)})
    messages = []
    with (
        open(workspace / "stdout.json", "w+", encoding="utf-8") as stdout,
        subprocess.Popen(
            [find_binary(), command, *flags, "--", *inputs],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                if line.startswith("progress: "):
                    _report_progress(progress, line)
                else:
                    messages.append(line.rstrip().replace(f"{workspace}{os.sep}", ""))
        except BaseException:
            process.kill()
            process.wait()
            raise
        if process.wait() not in _EXIT_CODES_WITH_RESULT:
            raise BSSError("\n".join(messages).removeprefix("bss: ") or f"bss exited with code {process.returncode}")
        stdout.seek(0)
        result: Result = json.load(stdout, object_hook=convert_object)
    _warn_of_defects(result, messages)
    return result


def _report_progress(progress: Progress, line: str) -> None:
    _, fraction, stage = line.rstrip().split(" ", 2)
    if callable(progress):
        progress(stage, float(fraction))
    else:
        print(f"{stage} {float(fraction):4.0%}".ljust(32), end="\r", file=sys.stderr, flush=True)


def _warn_of_defects(result: Result, messages: list[str]) -> None:
    texts = [message.removeprefix("warning: ") for message in messages]
    if (verdict := getattr(result, "verdict", None)) in _VERDICTS_TO_WARN_OF:
        texts.append(f"{verdict}: {'; '.join(result.reasons)}")
    for text in texts:
        warnings.warn(text, BSSWarning, stacklevel=4)

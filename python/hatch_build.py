"""Puts the bss binary into the wheel, as a script.

A release sets BSS_VERSION, GOOS and GOARCH, and BSS_RELEASE_DIRECTORY to a directory that holds the binary and its
notices. Otherwise the binary is built with Go from the enclosing repository.
"""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VERSION = os.environ.get("BSS_VERSION", "0.0.0").removeprefix("v")

# The binary is linked statically, so one Linux wheel serves glibc and musl.
PLATFORM_TAGS = {
    "linux/amd64": "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_13_0_x86_64",
    "darwin/arm64": "macosx_13_0_arm64",
    "windows/amd64": "win_amd64",
    "windows/arm64": "win_arm64",
}


def run_go(repository: Path, *args: str) -> str:
    if not (go := shutil.which("go")):
        raise RuntimeError(f"building bss from source needs Go; or install a wheel for {platform.platform()}")
    environment = os.environ | {"CGO_ENABLED": "0"}
    return subprocess.check_output([go, *args], cwd=repository, env=environment, text=True)


class BinaryBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        repository = Path(self.root).parent
        target = "/".join(run_go(repository, "env", "GOOS", "GOARCH").split())
        if target not in PLATFORM_TAGS:
            raise RuntimeError(f"there is no wheel for {target}, only for {', '.join(PLATFORM_TAGS)}")
        self.build_directory = tempfile.TemporaryDirectory()
        if release_directory := os.environ.get("BSS_RELEASE_DIRECTORY"):
            directory = notices = Path(release_directory)
        else:
            directory, notices = Path(self.build_directory.name), repository
            run_go(repository, "build", "-trimpath", "-ldflags=-s -w", "-o", str(directory), "./cmd/bss")
        name = "bss.exe" if target.startswith("windows") else "bss"
        build_data["shared_scripts"][str(directory / name)] = name
        for notice in ("LICENSE", "samples/CREDITS.md", "licences"):
            if (notices / notice).exists():
                build_data["extra_metadata"][str(notices / notice)] = notice
        build_data["pure_python"], build_data["tag"] = False, f"py3-none-{PLATFORM_TAGS[target]}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.build_directory.cleanup()

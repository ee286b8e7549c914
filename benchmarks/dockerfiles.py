"""Reads a Dockerfile, and runs its installation steps without Docker."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.stack import ROOT


def read_instructions(dockerfile: Path) -> list[tuple[str, str]]:
    """The keyword and the arguments of each instruction."""
    text = re.sub(r"^#.*|\\\n", "", dockerfile.read_text(), flags=re.MULTILINE)
    instructions = re.findall(r"^([A-Z]+) (.*)", text, flags=re.MULTILINE)
    return [(keyword, arguments.strip()) for keyword, arguments in instructions]


def install_dockerfile(dockerfile: Path, directory: Path, build_arguments: dict[str, str]) -> Path:
    """Run the COPY and pip instructions in a new virtual environment, and return its `bin` directory."""
    source_directory, bin_directory = directory / "src", directory / "venv" / "bin"
    source_directory.mkdir(parents=True)
    subprocess.run([sys.executable, "-m", "venv", bin_directory.parent], check=True)
    environment = {**os.environ, "PATH": f"{bin_directory}:{os.environ['PATH']}"}
    for keyword, arguments in read_instructions(dockerfile):
        if keyword == "ARG":
            name, default = arguments.split("=", 1)
            environment[name] = build_arguments.get(name, default)
        elif keyword == "COPY":
            *paths, target = arguments.split()
            for path in paths:
                if (ROOT / path).is_dir():
                    shutil.copytree(
                        ROOT / path, source_directory / target, ignore=shutil.ignore_patterns("__pycache__")
                    )
                else:
                    shutil.copy(ROOT / path, source_directory / target)
        elif keyword == "RUN" and arguments.startswith("pip "):
            subprocess.run(
                arguments,
                shell=True,
                cwd=source_directory,
                env=environment,
                check=True,
                stdout=subprocess.DEVNULL,
            )
    shutil.rmtree(source_directory)
    return bin_directory

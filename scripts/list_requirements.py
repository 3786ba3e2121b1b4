"""Prints what pip must install, according to pyproject.toml.

Usage: list_requirements.py LIST

  newest        For the tests, linters and benchmarks
  oldest        For the tests, with each dependency and extra at its floor
  oldest-build  The floors of what builds a wheel
"""

import sys
import tomllib
from pathlib import Path


def at_floor(requirement: str, test_requirements: list[str]) -> str:
    name, floor = requirement.partition(",<")[0].split(">=")
    # Where the tests take a package's build without CUDA, the floor is for that one.
    return f"{name}-cpu=={floor}" if f"{name}-cpu" in test_requirements else f"{name}=={floor}"


def list_requirements(choice: str) -> list[str]:
    settings = tomllib.loads(Path("pyproject.toml").read_text())
    build, needed = settings["build-system"]["requires"], settings["project"]["dependencies"]
    extras = settings["project"]["optional-dependencies"]
    test, lint = extras.pop("test"), extras.pop("lint")
    used = [*needed, *(each for extra in extras.values() for each in extra)]
    return {
        "newest": [*build, *needed, *extras["torch"], *test, *lint],
        # pip has --build-constraint since 25.3.
        "oldest": [*(at_floor(each, test) for each in used), *test, "pip>=25.3"],
        "oldest-build": [at_floor(each, test) for each in build],
    }[choice]


if __name__ == "__main__":
    print(*list_requirements(sys.argv[1]), sep="\n")

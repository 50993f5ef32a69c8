"""Package discovery. Metadata and dependencies are in pyproject.toml."""

from setuptools import find_packages, setup

setup(packages=find_packages(include=["fairjax", "fairjax.*"]))

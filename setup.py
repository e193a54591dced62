"""For tools that expect this file. The settings are in pyproject.toml."""

from setuptools import setup

setup()

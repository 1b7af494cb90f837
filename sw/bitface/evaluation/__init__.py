"""Verification and open-set figures for a folder of people."""

from .survey import Results, Survey

__all__ = ["Results", "Survey"]

"""Checks for the book's exercises."""

from irolib.exercises.checking import Verdict, check

__all__ = ["Verdict", "check"]

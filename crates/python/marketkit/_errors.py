"""Exceptions and warnings."""

import os
import sys
import warnings
from types import FrameType


class Error(Exception):
    """The work failed. `cause` says why, `fix` what to do, and `parameter` names any that is at fault."""

    def __init__(self, cause: str, fix: str | None = None, parameter: str | None = None) -> None:
        super().__init__(cause, fix, parameter)
        self.cause, self.fix, self.parameter = cause, fix, parameter

    def __str__(self) -> str:
        is_named = not self.parameter or self.parameter.split(".")[-1] in self.cause
        cause = self.cause if is_named else f"`{self.parameter}`: {self.cause}"
        return f"{cause}\nfix: {self.fix}" if self.fix else cause


class UsageError(Error, ValueError):
    """The call or the project is wrong."""


class MarketkitWarning(UserWarning):
    """Something to know before you act on the numbers."""


Error.__module__ = UsageError.__module__ = MarketkitWarning.__module__ = "marketkit"


def warn(message: str) -> None:
    """Warns at the caller's line, outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MarketkitWarning, stacklevel=level)

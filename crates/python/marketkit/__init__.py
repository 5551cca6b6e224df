"""Marketing analytics on your own frames.

`stages` has a function for each stage, `run` makes and runs a template's project, `Project` opens
one, and `read` reads files as a job would.
"""

from marketkit import stages
from marketkit._call import Findings, Model, Result
from marketkit._errors import Error, MarketkitWarning, UsageError
from marketkit._frames import Frame
from marketkit._native import VERSION as __version__
from marketkit._project import Project, run
from marketkit._read import read

__all__ = [
    "Error",
    "Findings",
    "Frame",
    "MarketkitWarning",
    "Model",
    "Project",
    "Result",
    "UsageError",
    "__version__",
    "read",
    "run",
    "stages",
]

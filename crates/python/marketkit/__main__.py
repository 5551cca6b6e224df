"""The command `marketkit`."""

import os
import shutil
import signal
import sys

from marketkit import _native


def main() -> None:
    # Python would only note a Ctrl-C, and act on it once the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # `schedule` and Spark start the command again, which `python -m` has no file for.
    is_module = sys.argv[0].endswith("__main__.py")
    beside = shutil.which("marketkit", path=os.path.dirname(sys.executable)) if is_module else sys.argv[0]
    program = os.path.abspath(beside) if beside else "marketkit"
    sys.exit(_native.main(program, ["marketkit", *sys.argv[1:]]))


if __name__ == "__main__":
    main()

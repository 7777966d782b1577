"""`python -m orthoray`, which imports from the same places as the `orthoray` program."""

import sys
from pathlib import Path

# Python has put the working directory first on the path. That may be a colleague's folder, where a
# file could have a library's name. It stays only if orthoray itself is run from there.
if not sys.flags.safe_path and Path(sys.path[0]).resolve() != Path(__file__).resolve().parents[1]:
    del sys.path[0]

from orthoray.cli import main

main()

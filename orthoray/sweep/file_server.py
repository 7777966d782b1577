"""Handing files from the driver's node to other nodes, a chunk at a time.

No node ever holds a whole file in its memory or its object store. This module imports nothing
heavy, since the server's actor has to import it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import ray

from orthoray.sweep.registry import actor_on_this_node

_CHUNK_BYTES = 2**26


class _FileServer:
    def __init__(self, paths: Sequence[Path], chunk_bytes: int) -> None:
        self._paths = {path.name: path for path in paths}
        self._chunk_bytes = chunk_bytes

    def names(self) -> list[str]:
        return list(self._paths)

    def read(self, name: str, offset: int) -> np.ndarray:
        return np.fromfile(self._paths[name], np.uint8, self._chunk_bytes, offset=offset)


@contextmanager
def file_server(paths: Sequence[Path]) -> Iterator[Any]:
    """Yield an actor that serves these files, and no others."""
    with actor_on_this_node(_FileServer, paths, _CHUNK_BYTES) as server:
        yield server


def copy_files(server: Any, folder: Path) -> None:
    """Write all of a server's files into a folder of this node."""
    for name in ray.get(server.names.remote()):
        with (folder / name).open("xb") as file:
            while len(chunk := ray.get(server.read.remote(name, file.tell()))):
                file.write(chunk)

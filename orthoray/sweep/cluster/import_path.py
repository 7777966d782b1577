"""Keeping Ray's workers from importing a file that lies in the working directory."""

import os
import sys
from typing import Any


class _DriversFolders(list[str]):
    """The folders that Ray puts first on its workers' path. It takes only those of the driver's."""

    def extend(self, folders: Any) -> None:
        searched = {os.path.realpath(folder) for folder in sys.path}
        super().extend(folder for folder in folders if os.path.realpath(folder) in searched)


def job_config() -> Any:
    """Return a configuration under which workers import from nowhere that the driver does not.

    `ray.init` adds the working directory to every worker's path, and has no option against it. A
    `dill.py` there, or a file with any other library's name, would be run. The list is a private
    attribute, so pyproject.toml allows only the tested releases of Ray.
    """
    from ray.job_config import JobConfig

    config = JobConfig()
    config._py_driver_sys_path = _DriversFolders()
    return config

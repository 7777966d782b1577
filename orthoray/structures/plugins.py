"""Running a user's files and modules, which register structures, readouts, sources and readers."""

import runpy
import traceback
from importlib import import_module
from pathlib import Path

from orthoray.support.errors import InputError, first_line


def is_file(plugin: str) -> bool:
    return plugin.endswith(".py") or "/" in plugin


def load_plugin(plugin: str) -> None:
    """Run a file, or import a module. Its error is given with the line that raised it."""
    try:
        if is_file(plugin):
            runpy.run_path(str(Path(plugin).expanduser()), run_name="orthoray_plugin")
        else:
            import_module(plugin)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.name == "<module>"]
        source = f"{plugin}:{lines[0]}" if lines else plugin
        raise InputError(
            f"plugins: {source}: {type(error).__name__}: {first_line(error)}; mend it, or name a "
            ".py file or an installed module"
        ) from error

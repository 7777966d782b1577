import tarfile
from pathlib import Path

import pytest

from orthoray.structures import registry


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    """What a release stored, from the archive that the test file's `ARCHIVE` names."""
    with tarfile.open(Path(__file__).with_name(request.module.ARCHIVE)) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("ORTHORAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(registry, "_STRUCTURES", dict(registry._STRUCTURES))
    return tmp_path

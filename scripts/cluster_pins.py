"""`python -m scripts.cluster_pins`: give the files in cluster/ the releases of constraints.txt.

That list is what the tests install, so a cluster gets the releases that were tested.
"""

import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
_HEADER = (
    "# orthoray's dependencies for a cluster's nodes. `make pins` writes this from constraints.txt."
)
_RAY_RELEASE = re.compile(r'(rayproject/ray:|rayVersion: ")[\d.]+')


def tested_releases() -> dict[str, str]:
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = (line.partition("#")[0].strip().split("==") for line in lines)
    return {canonicalize_name(pin[0]): pin[1] for pin in pins if len(pin) == 2}


def pinned_files() -> dict[Path, str]:
    """Return what each of the files that name a release should hold."""
    releases = tested_releases()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = [_pinned(Requirement(line), releases) for line in project["dependencies"]]
    files = {ROOT / "cluster/requirements.txt": "\n".join([_HEADER, *lines, ""])}
    for name in ("Dockerfile", "gpu.yaml", "kubernetes.yaml"):
        path = ROOT / "cluster" / name
        files[path] = _RAY_RELEASE.sub(rf"\g<1>{releases['ray']}", path.read_text(encoding="utf-8"))
    return files


def _pinned(requirement: Requirement, releases: dict[str, str]) -> str:
    release = releases.get(canonicalize_name(requirement.name))
    if release is None or release not in requirement.specifier:
        raise SystemExit(f"constraints.txt: pin a release that meets {requirement}")
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{requirement.name}{extras}=={release}"


if __name__ == "__main__":
    for path, text in pinned_files().items():
        path.write_text(text, encoding="utf-8")

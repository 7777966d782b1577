"""How format-1.tar.xz was made. It is never made again: it stands for what users have stored.

Run from a checkout of commit ab53bcf, with NLTK_DATA set: python make_format_1.py ARCHIVE
"""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import orthoray
from orthoray.api.publishing import publish
from orthoray.corpus.grammar import generate_conllu
from orthoray.output.folder import OutputFolder
from tests.tiny import build_model

HEAD = "model: ./model\ntreebank: generated.conllu\nlayers: [2]\nseeds: 2\nprobes:\n"
JOBS = {
    "finished": """
  - {preset: I, objectives: [dep_distance]}
  - {preset: II, objectives: [dep_depth]}
  - {preset: A, objectives: [dep_depth, dep_distance]}
  - {objectives: [dep_depth, dep_distance, rnd_depth]}
  - {objectives: [pos_depth], norm: l1}
  - {objectives: [rnd_distance], lambda_s: [0.01, 0.1]}
  - {objectives: [dep_depth], solver: paper}
  - objectives: [pos_distance]
    lambda_s: {min: 0.01, max: 100, trials: 4, goal: best_spearman}
""",
    "lexical": "  - {preset: B, objectives: [lex_depth, lex_distance], seeds: 1}\n",
}
LOST = ("A-dep_depth-L02-s1-*", "A-pos_distance-L02-s1-*")
"""The trials that the part-finished folder lacks: of both solvers, of a pair and of the search."""
BULKY = ("figures", "mlflow-artifacts", "report.html", "locks", "ray-home", "mlflow-3")


def without_bulk(member):
    member.uname = member.gname = ""
    return None if Path(member.name).name.startswith(BULKY) else member


def main(archive):
    root = Path("/tmp/format-1")
    os.environ["ORTHORAY_CACHE"] = str(root / "cache")
    build_model(root / "model")
    (root / "generated.conllu").write_text(generate_conllu(40))
    for name, probes in JOBS.items():
        (root / f"{name}.yaml").write_text(HEAD + probes.lstrip("\n"))
        orthoray.run(root / f"{name}.yaml", root / name, workers=1)

    derived = shutil.ignore_patterns("mlflow*", ".report.json", "tables", "figures")
    part = shutil.copytree(root / "finished", root / "part-finished", ignore=derived)
    for trial in [t for pattern in LOST for t in part.glob(f"trials/{pattern}")]:
        if orthoray.Probe.load(trial).settings.norm == "l2":
            shutil.rmtree(trial)
    next(part.glob("pairs/*-s1-*")).unlink()
    publish(OutputFolder(part))
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(root.iterdir()):
            tar.add(path, path.name, filter=without_bulk)


if __name__ == "__main__":
    main(sys.argv[1])

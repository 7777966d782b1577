"""How format-2.tar.xz was made. It is never made again: it stands for what users have stored.

Run from a checkout of commit c3805dc: python make_format_2.py ARCHIVE
"""

import os
import sys
import tarfile
from pathlib import Path

import numpy as np

import orthoray
from orthoray.corpus.grammar import generate_conllu
from orthoray.corpus.reader import read_conllu
from tests.tiny import build_model

PLUGIN = """import orthoray

orthoray.register_structure(orthoray.Structure("upos", labels=lambda sentence, _: sentence.upos))
"""
JOBS = {
    "languages": """model: ./bert
treebanks: {en: en, es: es, fr: fr}
layers: [2]
seeds: 1
probes:
  - {objectives: [dep_distance], train_on: [en], test_on: all, adapt: [5]}
  - {objectives: [dep_distance, dep_label], train_on: all, rotations: [[es, fr], [en]]}
  - {objectives: [dep_distance], kind: polar, train_on: [en, es], test_on: all}
""",
    "models": """models:
  bert: ./bert
  gpt2: ./gpt2
  mine: {vectors: {train: train.npz, dev: dev.npz, test: test.npz}}
treebank: en
plugins: [upos.py]
layers: [1]
seeds: 2
probes: [dep_distance, dep_depth, {objectives: [upos_label], seeds: 1}]
""",
}
SPLITS = {"train": 24, "dev": 6, "test": 12}
BULKY = ("figures", "mlflow-artifacts", "report.html", "locks", "ray-home", "mlflow-3", "__pycache")


def without_bulk(member):
    member.uname = member.gname = ""
    return None if Path(member.name).name.startswith(BULKY) else member


def main(archive):
    root = Path("/tmp/format-2")
    os.environ["ORTHORAY_CACHE"] = str(root / "cache")
    for family in ("bert", "gpt2"):
        build_model(root / family, family)
    for seed, name in enumerate(["en", "es", "fr"]):
        (root / name).mkdir()
        for number, (split, size) in enumerate(SPLITS.items()):
            (root / name / f"{split}.conllu").write_text(generate_conllu(size, 10 * seed + number))
    for split in SPLITS:
        words = [sentence.forms for sentence in read_conllu(root / f"en/{split}.conllu")]
        vectors = orthoray.embed(root / "bert", words, "all")
        stored = {str(number): layers[2:, :, :12].half() for number, layers in enumerate(vectors)}
        np.savez(root / f"{split}.npz", **stored)
    (root / "upos.py").write_text(PLUGIN)
    for name, text in JOBS.items():
        (root / f"{name}.yaml").write_text(text)
        assert not orthoray.run(root / f"{name}.yaml", root / name, workers=1).failed
    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(root.iterdir()):
            tar.add(path, path.name, filter=without_bulk)


if __name__ == "__main__":
    main(sys.argv[1])

"""Small treebanks with stored vectors of pure noise, for jobs that need no model."""

import json
from random import Random
from zlib import crc32

import numpy as np

from orthoray.corpus.grammar import generate_conllu
from orthoray.corpus.reader import read_conllu

SPLITS = ("train", "dev", "test")


def sentences(count, seed):
    """CoNLL-U blocks that no other seed has."""
    blocks = generate_conllu(count, seed).strip().split("\n\n")
    return [own.replace("\n1\t", f"\n1\tx{seed}y{n}") + "\n\n" for n, own in enumerate(blocks)]


def random_trees(count, seed, words=8):
    """CoNLL-U blocks whose trees nothing but memory can predict."""
    draw, blocks = Random(seed), []
    for number in range(count):
        order = draw.sample(range(1, words + 1), words)
        heads = {word: draw.choice(order[:place] or [0]) for place, word in enumerate(order)}
        rows = (
            f"{n}\ts{seed}n{number}w{n}\t_\tX\t_\t_\t{heads[n]}\tdep\t_\t_\n" for n in sorted(heads)
        )
        blocks.append("".join(rows) + "\n")
    return blocks


def write_noise(conllu, path, width=8, model=0):
    """Store vectors that follow from a sentence's words alone, as a model's do."""
    arrays = {}
    for number, sentence in enumerate(read_conllu(conllu)):
        draw = np.random.default_rng([model, crc32(" ".join(sentence.forms).encode())])
        arrays[str(number)] = draw.normal(size=(len(sentence), width)).astype("f2")
    np.savez(path, **arrays)
    return str(path)


def write_study(folder, treebanks, width=8, **keys):
    """Write a job on treebanks that are given as {name: {split: blocks}}, and return its path."""
    folder.mkdir(exist_ok=True)
    files, vectors = {}, {}
    for name, splits in treebanks.items():
        for split, blocks in splits.items():
            (path := folder / f"{name}-{split}.conllu").write_text("".join(blocks))
            files.setdefault(name, {})[split] = str(path)
            vectors.setdefault(name, {})[split] = write_noise(path, path.with_suffix(".npz"), width)
    job = {"models": {"noise": {"vectors": vectors}}, "treebanks": files}
    job |= {"seeds": 1, "probes": "dep_distance"} | keys
    (folder / "job.yaml").write_text(json.dumps(job))
    return folder / "job.yaml"

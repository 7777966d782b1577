"""`python -m scripts.layer_simulation FOLDER`: how often the tests at each layer are right.

It trains real probes on made-up vectors, in which each sentence's tree lies under noise. All models
and layers get the same strength of noise, drawn afresh, except for one layer of one model. Every
pair of models is then analysed as a job of its own.

With `--word-identity TREEBANK`, it probes vectors that hold nothing but each word's identity.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import orthoray
from orthoray.corpus.formats import read_sentences
from orthoray.corpus.grammar import generate_conllu
from orthoray.evaluation.intervals import SIGNIFICANCE
from orthoray.output.folder import OutputFolder
from orthoray.report.contents import all_findings
from orthoray.results.analysis import Analysis
from orthoray.results.collecting import RunScores, collect_scores
from orthoray.results.layer_tests import layer_tests
from scripts.markdown import bullets, markdown

SPLITS = {"train": 300, "dev": 50, "test": 300}
LAYERS = 4
EQUAL_MODELS = 24
PLANTED_LAYER = 2
_WIDTH = 32
_NOISE = 0.14
_LESS_NOISE = 0.12
_IDENTITY_WIDTH = 256

MadeUpVectors = NDArray[np.float64]


def noisy_tree(
    sentence: orthoray.Sentence, noise: float, random: np.random.Generator
) -> MadeUpVectors:
    """Return words whose squared distances are near those of the tree, before noise is added."""
    steps = random.normal(size=(len(sentence), _WIDTH)) / np.sqrt(_WIDTH)
    points = np.zeros_like(steps)
    for word in range(len(sentence)):
        ancestor = word
        while ancestor >= 0:
            points[word] += steps[ancestor]
            ancestor = sentence.heads[ancestor]
    return points + noise * random.normal(size=points.shape)


def word_identities(sentence: orthoray.Sentence, layers: int, width: int) -> MadeUpVectors:
    """Return a random vector for each word form, which is another one at each layer."""
    return np.stack([_of_form(form, layers, width) for form in sentence.forms], axis=1)


@cache
def _of_form(form: str, layers: int, width: int) -> MadeUpVectors:
    return np.random.default_rng(crc32(form.encode())).normal(size=(layers, width))


def store_vectors(
    files: dict[str, Path], stem: Path, vectors_of: Callable[[orthoray.Sentence], MadeUpVectors]
) -> dict[str, dict[str, str]]:
    """Store a model's vectors for each split, and return the model as a job names it."""
    paths = {split: f"{stem}-{split}.npz" for split in files}
    for split, file in files.items():
        sentences = enumerate(read_sentences(file))
        arrays = {str(number): vectors_of(sentence).astype("f2") for number, sentence in sentences}
        np.savez(paths[split], allow_pickle=False, **arrays)
    return {"vectors": paths}


def _run(folder: Path, files: dict[str, Path], **keys: object) -> RunScores:
    job = {"treebank": {split: str(file) for split, file in files.items()}, "seeds": 1, **keys}
    (folder / "simulation.yaml").write_text(json.dumps(job))
    orthoray.run(folder / "simulation.yaml", folder / "out", workers=1)
    return collect_scores(OutputFolder(folder / "out"))


def _tests_of_pair(run: RunScores, models: tuple[str, str]) -> pd.DataFrame:
    """Return the significant tests of the job that has only these two models."""
    results = run.results[run.results["model"].isin(models)]
    summary = run.summary[run.summary["model"].isin(models)]
    tests = layer_tests(Analysis(replace(run, results=results, summary=summary)))
    return tests[tests["p"] < SIGNIFICANCE]


def equal_and_planted_models(folder: Path) -> str:
    files = {split: folder / f"{split}.conllu" for split in SPLITS}
    for seed, (split, size) in enumerate(SPLITS.items()):
        files[split].write_text(generate_conllu(size, seed))
    random = np.random.default_rng(0)
    noises = {f"equal{number}": [_NOISE] * LAYERS for number in range(EQUAL_MODELS)}
    equal = list(noises)
    noises["planted"] = [_LESS_NOISE if n == PLANTED_LAYER else _NOISE for n in range(LAYERS)]

    def model(name: str) -> dict[str, dict[str, str]]:
        def vectors_of(sentence: orthoray.Sentence) -> MadeUpVectors:
            return np.stack([noisy_tree(sentence, noise, random) for noise in noises[name]])

        return store_vectors(files, folder / name, vectors_of)

    run = _run(folder, files, models={name: model(name) for name in noises}, probes="dep_distance")
    false_alarms = [_tests_of_pair(run, pair) for pair in combinations(equal, 2)]
    planted = [
        _tests_of_pair(run, (name, "planted")).query("compared == 'models'") for name in equal
    ]
    uuas = run.summary.query("metric == 'uuas' and split == 'test'")
    is_planted = (uuas["model"] == "planted") & (uuas["layer"] == PLANTED_LAYER)
    gain = uuas.loc[is_planted, "mean"].mean() - uuas.loc[~is_planted, "mean"].mean()
    outcomes = {
        "equal models differ at some layer": [
            (tests["compared"] == "models").any() for tests in false_alarms
        ],
        "any test in the file is significant, although all layers are equal": [
            not tests.empty for tests in false_alarms
        ],
        f"a gain of {gain:.1f} points of UUAS is found at its layer": [
            (tests["layer_a"] == PLANTED_LAYER).any() for tests in planted
        ],
        "it is also found at another layer": [
            (tests["layer_a"] != PLANTED_LAYER).any() for tests in planted
        ],
    }
    rows = ([name, f"{sum(found)} of {len(found)}"] for name, found in outcomes.items())
    return markdown(["outcome", "jobs"], rows)


def word_identity(folder: Path, treebank: Path) -> str:
    files = {split: next(treebank.glob(f"*{split}*")) for split in SPLITS}
    vectors = store_vectors(
        files, folder / "identity", lambda sentence: word_identities(sentence, 3, _IDENTITY_WIDTH)
    )
    probes = ["dep_distance", "dep_label", "type_label"]
    run = _run(folder, files, models={"word identity": vectors}, probes=probes)
    return bullets(all_findings(Analysis(run)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A new folder for the vectors and the results.")
    parser.add_argument("--word-identity", type=Path, metavar="TREEBANK")
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(parents=True)
    if options.word_identity:
        print(word_identity(folder, options.word_identity.resolve()))
    else:
        print(equal_and_planted_models(folder))


if __name__ == "__main__":
    main()

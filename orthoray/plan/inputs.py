"""Opening a job's treebanks, wordnets and models."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from orthoray.corpus.treebank import Treebank, load_treebank
from orthoray.embeddings.registry import open_source
from orthoray.embeddings.source import VectorSource
from orthoray.job.expansion import entry_options
from orthoray.job.loading import JobFile
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.support.errors import InputError


class Inputs(NamedTuple):
    """A job's inputs, each by its name in the job. A wordnet goes by its treebank's name."""

    sources: dict[str, VectorSource]
    treebanks: dict[str, Treebank]
    wordnets: dict[str, OpenWordnet]


def open_inputs(file: JobFile, pins: Mapping[str, Mapping[str, str]] | None = None) -> Inputs:
    """Return the job's inputs, or raise InputError. No weights are downloaded or loaded.

    `pins` has, by a model's name in the job, what its source's `pinned` gave in an earlier run.
    """
    treebanks = _load_treebanks(file)
    wordnets = {name: OpenWordnet(Path(path)) for name, path in file.job.named_wordnets.items()}
    sources = {}
    for name, model in file.job.named_models.items():
        with naming(file, "models", name):
            model.check_treebanks(treebanks.keys())
            keys = {**model.source_keys, **(pins or {}).get(name, {})}
            sources[name] = open_source(model.source_name, keys, default_name=name)
    return Inputs(sources, treebanks, wordnets)


@contextmanager
def naming(file: JobFile, key: str, name: str) -> Iterator[None]:
    """Make an error say which of the job's `models` or `treebanks` it is about."""
    try:
        yield
    except InputError as error:
        if getattr(file.job, key) is None or str(error).startswith(str(file.path)):
            raise
        raise file.error(f"{key}.{name}", str(error).removeprefix(f"{key[:-1]}: ")) from None


def _load_treebanks(file: JobFile) -> dict[str, Treebank]:
    """Keep a lone test file whole if the job only tests on it, and has another to train on."""
    entries = [entry_options(file, entry) for entry in file.job.probes]

    def load(name: str, as_target: bool) -> Treebank:
        with naming(file, "treebanks", name):
            brackets = file.job.named_brackets.get(name)
            return load_treebank(file.job.named_treebanks[name], as_target, brackets)

    def is_target(name: str) -> bool:
        trained = any(isinstance(e.train_on, tuple) and name in e.train_on for e in entries)
        tested = (e.test_on == "all" or (e.test_on != "own" and name in e.test_on) for e in entries)
        return not trained and any(tested)

    treebanks = {name: load(name, is_target(name)) for name in file.job.named_treebanks}
    if any("train" in treebank.splits for treebank in treebanks.values()):
        return treebanks
    return {name: load(name, as_target=False) for name in treebanks}

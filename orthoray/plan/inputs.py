"""Opening a job's treebanks, wordnets and models."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from orthoray.corpus.treebank import Treebank, load_treebank
from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.source import ModelOptions, VectorSource
from orthoray.embeddings.stored import StoredVectors
from orthoray.job.expansion import entry_options
from orthoray.job.loading import JobFile
from orthoray.job.models import Model
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.support.errors import InputError, unknown


class Inputs(NamedTuple):
    """Each by its name in the job. Wordnets go by their treebank's."""

    sources: dict[str, VectorSource]
    treebanks: dict[str, Treebank]
    wordnets: dict[str, OpenWordnet]


def open_inputs(file: JobFile, source: VectorSource | None = None) -> Inputs:
    """Return the job's inputs, or raise InputError. A `source` takes the place of its models."""
    treebanks = _load_treebanks(file)
    wordnets = {name: OpenWordnet(Path(path)) for name, path in file.job.named_wordnets.items()}
    if source is not None:
        return Inputs({source.label: source}, treebanks, wordnets)
    sources = {}
    for name, model in file.job.named_models.items():
        with naming(file, "models", name):
            sources[name] = _open_model(name, model, list(treebanks))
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
            return load_treebank(file.job.named_treebanks[name], as_target)

    def is_target(name: str) -> bool:
        trained = any(isinstance(e.train_on, tuple) and name in e.train_on for e in entries)
        tested = (e.test_on == "all" or (e.test_on != "own" and name in e.test_on) for e in entries)
        return not trained and any(tested)

    treebanks = {name: load(name, is_target(name)) for name in file.job.named_treebanks}
    if any("train" in treebank.splits for treebank in treebanks.values()):
        return treebanks
    return {name: load(name, as_target=False) for name in treebanks}


def _open_model(name: str, model: Model, treebanks: list[str]) -> VectorSource:
    if model.vectors is None:
        checkpoint = find_checkpoint(model.model or "", model.revision)
        options = ModelOptions(dtype=model.dtype, language=model.language_on(min(treebanks)))
        languages = model.language if isinstance(model.language, dict) else None
        return CachedModel(checkpoint, options, gpus=model.gpus, languages=languages)
    if not isinstance(model.vectors, dict) and len(treebanks) > 1:
        raise InputError(f"vectors: give them by treebank, as in {{{treebanks[0]}: ..., ...}}")
    by_treebank = (
        model.vectors if isinstance(model.vectors, dict) else {treebanks[0]: model.vectors}
    )
    for other in by_treebank.keys() - treebanks:
        raise InputError(f"vectors: {unknown('treebank', other, treebanks)}")
    paths = {
        treebank: {"all": own} if isinstance(own, str) else own.model_dump(exclude_none=True)
        for treebank, own in by_treebank.items()
    }
    return StoredVectors(name, paths)

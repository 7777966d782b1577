"""Refusing models that are copies of another, are blind to the text, or are too large to run."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from orthoray.datasets.dataset import Dataset
from orthoray.embeddings.shared_pieces import shared_piece_notes
from orthoray.embeddings.source import VectorSource
from orthoray.embeddings.unknown import UnknownWords
from orthoray.job.loading import JobFile
from orthoray.plan.execution import Execution
from orthoray.support.allocation import free_memory, may_use_gpus
from orthoray.support.errors import InputError
from orthoray.support.files import size_text

FIRST_STEPS = 16
"""Up to this step a run may not have moved: its rate starts at 0, and it skips overflows."""


def check_local_memory(source: VectorSource, execution: Execution) -> None:
    """Raise InputError if the weights have to go into this machine's memory, and do not fit."""
    import torch

    model = source.runnable()
    if execution.cluster is not None or execution.device == "cuda":
        return
    if execution.device == "auto" and may_use_gpus() and torch.cuda.is_available():
        return
    if model.bytes > (free := free_memory()).bytes:
        raise InputError(
            f"{model.label} takes {size_text(model.bytes)} of memory, and {size_text(free.bytes)} "
            f"is free {free.where}; {model.memory_advice}use GPUs or a larger machine"
        )


def check_known_words(file: JobFile, dataset: Dataset) -> None:
    """Raise InputError if too much of a split, or of all together, is the unknown piece."""
    if file.job.allow_unknown:
        return
    texts = {f"in the {split} split, ": [split] for split in dataset.vectors}
    for opening, splits in ({"": list(dataset.vectors)} | texts).items():
        if (unknown := _unknown_words(dataset, splits)).are_too_many:
            problem = unknown.refusal(dataset.source.label, "add `allow_unknown: true`")
            raise file.error(file.treebank_key(dataset.name), opening + problem)


def unknown_word_notes(dataset: Dataset) -> Iterator[str]:
    """Say how many words have no pieces of their own: unknown words, and those that share."""
    if (unknown := _unknown_words(dataset, list(dataset.vectors))).number:
        yield unknown.described(dataset.source.label)
    splits = [(vectors, dataset.kept[split]) for split, vectors in dataset.vectors.items()]
    for note in shared_piece_notes(splits, dataset.words(*dataset.vectors)):
        yield f"To {dataset.source.label}, {note}"


def _unknown_words(dataset: Dataset, splits: list[str]) -> UnknownWords:
    parts = [(dataset.vectors[split], dataset.kept[split]) for split in splits]
    number = sum(int((vectors.unknown * kept).sum()) for vectors, kept in parts)
    examples = [word for vectors, _ in parts for word in vectors.unknown_examples]
    return UnknownWords(number, dataset.words(*splits), list(dict.fromkeys(examples)))


def equal_steps(file: JobFile, sources: Mapping[str, VectorSource]) -> dict[str, str]:
    """Return the first steps of series that equal an earlier step, each with the earliest one.

    Any other two models with the same weights and options are refused with InputError.
    """
    points = file.job.series_points
    models = {name: found for name, source in sources.items() if (found := source.fingerprint())}
    names = sorted(models, key=lambda name: points[name].step if name in points else -1)
    equal: dict[str, str] = {}
    for first, second in combinations(names, 2):
        has_steps = first in points and second in points
        in_series = has_steps and points[first].series == points[second].series
        # Steps of one run have one configuration, even if it was saved differently.
        is_set_up_alike = in_series or models[first].setup == models[second].setup
        if not (is_set_up_alike and models[first].has_weights_and_options_of(models[second])):
            continue
        if not in_series:
            problem = f"is the same as {first}: it has the same weights and options; keep one"
            raise file.error(f"models.{second}", problem)
        series, step = points[second]
        earlier = (n for n in models if n in points and points[n].series == series)
        has_moved = any(
            not models[name].has_weights_and_options_of(models[second])
            for name in earlier
            if points[name].step < step
        )
        if has_moved or step > FIRST_STEPS:
            raise file.error(
                f"models.{second}",
                f"is step {step:,}, yet has the same weights as {first}, which is step "
                f"{points[first].step:,}, so one of them is not the step that it is named after; "
                "leave that one out",
            )
        equal.setdefault(second, first)
    return equal

"""The probes that a job asks for, one by one."""

import math
from collections.abc import Mapping
from itertools import cycle, islice, product
from random import Random
from typing import Any, NamedTuple

from pydantic import ValidationError

from orthoray.embeddings.source import ModelShape
from orthoray.job import presets
from orthoray.job.edge_labels import check_edge_labels
from orthoray.job.fields import MAX_TRIALS
from orthoray.job.loading import JobFile
from orthoray.job.probe_options import Options, ProbeEntry, SearchRange
from orthoray.job.sharing import Groups, Reach, sharing
from orthoray.probes.settings import Settings, is_penalised, map_of


class Request(NamedTuple):
    """One probe on one layer of a model, before its data are opened."""

    settings: Settings
    model: str
    layer: int
    weights: str
    groups: Groups
    train_sentences: int = 0
    """How many sentences of each treebank it is trained on, or 0 for all of them."""

    def with_seed(self, seed: int) -> "Request":
        return self._replace(settings=self.settings.model_copy(update={"seed": seed}))


class SearchRequest(NamedTuple):
    candidates: tuple[Request, ...]
    """The probes that compete, from the lowest λ to the highest. All have the first seed."""
    other_seeds: tuple[int, ...]
    """The seeds that are trained afterwards, at the λ that wins."""
    rule: SearchRange


class Requests(NamedTuple):
    """All that a job asks for. The dicts without values are sets that keep their order."""

    plain: dict[Request, None]
    """The probes that belong to no search."""
    searches: dict[SearchRequest, None]
    reach: dict[Request, Reach]
    """Where probes go that are tested on unseen treebanks. A search lists every λ that may win."""

    def all(self) -> list[Request]:
        searched = (request for search in self.searches for request in search.candidates)
        return list(dict.fromkeys([*self.plain, *searched]))


def expand(file: JobFile, shapes: Mapping[str, ModelShape], sizes: Mapping[str, int]) -> Requests:
    """Return the job's probes, given each model's layers and each treebank's training size."""
    requests = Requests({}, {}, {})
    count = 0
    used_keys: set[str] = set()
    for (number, entry), (model, shape) in product(enumerate(file.job.probes), shapes.items()):
        kind = presets.KIND_OF.get(entry.preset or "", entry.kind)
        options = entry_options(file, entry, kind)
        used_keys |= options.model_fields_set
        layers = shape.available if options.layers == "all" else options.layers
        if missing := set(layers).difference(shape.available):
            key = f"probes.{number}.layers" if "layers" in entry.model_fields_set else "layers"
            raise file.error(key, f"{model} has {shape.available_text}, not {max(missing)}")
        try:
            probes = _groups(entry, kind)
            reaches = sharing(options, kind, sizes)
            copies = sum(1 + len(reach.adapt) for reach in reaches.values())
            count += len(probes) * len(layers) * copies * _trials_per_probe(options)
            if count <= MAX_TRIALS:
                for objectives, layer in product(probes, layers):
                    _add(requests, kind, objectives, options, model, layer, reaches)
        except ValueError as error:
            problem = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
            raise file.error(f"probes.{number}", problem.removeprefix("Value error, ")) from None
        if count > MAX_TRIALS:
            raise file.error("probes", f"a job may have {MAX_TRIALS:,} trials at most; split it")

    for key in ("lambda_o", "penalty", "lambda_s"):
        if key not in used_keys and getattr(file.job, key) != getattr(Options(), key):
            need = "a scaling vector" if key == "lambda_s" else "`solver: paper` and a rotation"
            raise file.error(key, f"applies to none of the probes; it needs {need}")
    return requests


def _groups(entry: ProbeEntry, kind: str) -> list[tuple[str, ...]]:
    preset = entry.preset or ("E" if kind == "orthogonal" else "A")
    if groups := presets.groups(preset, entry.objectives or presets.PAPER_OBJECTIVES):
        return groups
    raise ValueError(f"preset {preset} takes none of its objectives")


def _trials_per_probe(options: Options) -> int:
    lists = [value for value in (options.lambda_s, options.lambda_o) if isinstance(value, tuple)]
    runs = len(options.seed_list) + (options.search.trials - 1 if options.search else 0)
    return math.prod(map(len, [options.norm, options.sentences, *lists])) * runs


def _add(
    requests: Requests,
    kind: str,
    objectives: tuple[str, ...],
    options: Options,
    model: str,
    layer: int,
    reaches: Mapping[Groups, Reach],
) -> None:
    """Add the trials and searches of the probe of these objectives."""
    seeds = options.seed_list
    sample_sizes = [0 if size == "all" else size for size in options.sentences]
    if options.search and any(sample_sizes):
        raise ValueError(
            "a search chooses λ on all of the training split; give `sentences` to an entry that "
            "has a value of λ, or a list of them"
        )
    shared = {
        "objectives": objectives,
        "kind": kind,
        "solver": options.solver,
        "penalty": options.penalty,
        "seed": seeds[0],
    }
    for norm, lambdas, (groups, reach), sample_size in product(
        options.norm, _lambdas(options), reaches.items(), sample_sizes
    ):
        all_settings = [Settings.model_validate({**shared, "norm": norm, **at}) for at in lambdas]
        check_edge_labels(all_settings[0])
        first_seed = tuple(
            Request(settings, model, layer, options.weights, groups, sample_size)
            for settings in all_settings
        )
        if options.search:
            requests.searches[SearchRequest(first_seed, tuple(seeds[1:]), options.search)] = None
        else:
            requests.plain.update(dict.fromkeys(map(first_seed[0].with_seed, seeds)))
        if reach.test_on:
            for candidate, seed in product(first_seed, seeds):
                request = candidate.with_seed(seed)
                requests.reach[request] = reach.joined(requests.reach.get(request, Reach()))


def entry_options(file: JobFile, entry: ProbeEntry, kind: str = "orthogonal") -> Options:
    """Return the entry's own options, over those of the job that apply to its kind and solver."""
    inherited = _given_options(file.job)
    of_entry = _given_options(entry)
    if not is_penalised(kind, (inherited | of_entry).get("solver", "")):
        inherited.pop("lambda_o", None)
        inherited.pop("penalty", None)
    if map_of(kind) == "linear":
        inherited.pop("lambda_s", None)
    return Options(**inherited | of_entry)


def _given_options(level: Options) -> dict[str, Any]:
    """Return the options that the top of the job, or an entry, has written down."""
    keys = level.model_fields_set & Options.model_fields.keys()
    return {key: getattr(level, key) for key in keys}


def _lambdas(options: Options) -> list[list[dict[str, float]]]:
    """Return the λ values to try at each point of the grid: one, or a search's."""
    sparsities = _axis(options.lambda_s)
    penalties = _axis(options.lambda_o)
    if isinstance(options.lambda_s, SearchRange) and isinstance(options.lambda_o, SearchRange):
        # Pairing the two ranges in a seeded order gives a Latin square over both.
        draw = Random(0).random
        penalties[0].sort(key=lambda _: draw())
    return [_paired(sparsity, penalty) for sparsity, penalty in product(sparsities, penalties)]


def _axis(value: tuple[float, ...] | SearchRange) -> list[list[float]]:
    """Return a λ's points on the grid. A search is one point, at which several values are tried."""
    if not isinstance(value, SearchRange):
        return [[point] for point in value]
    # The values are evenly spaced on a log scale, so that few cover the range and reruns agree.
    ratio = (value.max / value.min) ** (1 / (value.trials - 1))
    return [[float(f"{value.min * ratio**step:.4g}") for step in range(value.trials)]]


def _paired(sparsities: list[float], penalties: list[float]) -> list[dict[str, float]]:
    """Pair the values one by one. A single value goes with each of the other's."""
    pairs = zip(cycle(sparsities), cycle(penalties), strict=False)
    return [
        {"lambda_s": lambda_s, "lambda_o": lambda_o}
        for lambda_s, lambda_o in islice(pairs, max(len(sparsities), len(penalties)))
    ]

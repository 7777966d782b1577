"""A job from start to end. This joins `sweep` and `report`, which do not know each other."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module

import psutil

from orthoray.embeddings.housekeeping import in_use
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.source import VectorSource
from orthoray.job.loading import load_job
from orthoray.output.folder import OutputFolder, refuse_temporary
from orthoray.output.results import Results
from orthoray.plan.baselines import save_baselines
from orthoray.plan.costs import CostEstimate
from orthoray.plan.description import describe, input_notes, trial_count
from orthoray.plan.execution import WAIT, Device, Execution
from orthoray.plan.inputs import naming, open_inputs
from orthoray.plan.planning import plan_job
from orthoray.plan.record import job_record
from orthoray.plan.state import JobState
from orthoray.plan.versions import keeping_finished_cells
from orthoray.report.analysis import Analysis
from orthoray.report.background import preload, refreshing
from orthoray.report.publishing import publish
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath, cache_root, size_text
from orthoray.support.progress import say
from orthoray.support.threads import in_background
from orthoray.sweep.cluster.connection import connect
from orthoray.sweep.reading import LayerReader


def run(
    job: AnyPath,
    out: AnyPath,
    overrides: Sequence[str] = (),
    *,
    address: str | None = None,
    device: Device = "auto",
    workers: int | None = None,
    threads: int = 1,
    wait: float = WAIT,
) -> Results:
    """Run what `out` still lacks of a job file, as `orthoray run` does.

    `overrides` are KEY=VALUE strings. If Ray is already initialised, it is used. Bad input raises
    InputError; a trial that fails raises nothing, and is listed in the result's `failed`.
    """
    execution = Execution(address, device, workers, threads, wait)
    return execute(open_job(job, out, overrides), execution).results


def open_job(
    job: AnyPath, out: AnyPath, overrides: Sequence[str] = (), source: VectorSource | None = None
) -> JobState:
    """Check all input and plan the job. A `source` takes the place of the job's models."""
    file, folder = load_job(job, overrides), OutputFolder(out)
    folder.check_usable()
    refuse_temporary(cache_root().resolve(), "ORTHORAY_CACHE")
    return keeping_finished_cells(JobState(plan_job(file, open_inputs(file, source)), folder))


def dry_run(state: JobState, execution: Execution) -> None:
    """Print what the job would take, and try its models. What is learnt is cached for the run."""
    costs = CostEstimate(state, execution)
    with suppress(OSError):
        _save_piece_counts(state)
    print(describe(costs))
    costs.check()
    for name, model in state.plan.inputs.sources.items():
        if isinstance(model, CachedModel) and costs.extracts_with(model.checkpoint):
            with naming(state.plan.file, "models", name):
                _try_without_download(model)


def _try_without_download(model: CachedModel) -> None:
    """Try weights that are on this machine. Of others, make sure that the hub has them."""
    if size := model.checkpoint.bytes_to_fetch():
        print(f"Download: {size_text(size)} for {model.label}, which is tried before Ray starts")
    elif not model.is_inspected:
        with suppress(OSError):  # From a cache that cannot be written.
            model.inspect()


def execute(state: JobState, execution: Execution) -> Analysis:
    """Train what remains of the job, and write its report."""
    with ExitStack() as stack:
        stack.enter_context(state.folder.locked())
        state = _with_inspected_models(state, execution)
        for source in dict.fromkeys(dataset.source for dataset in state.plan.datasets):
            stack.enter_context(in_use(source))
        costs = CostEstimate(state, execution)
        costs.check()
        for model in costs.models:
            model.checkpoint.fetch_weights()
        _save_piece_counts(state)
        say(input_notes(state.plan))
        say(trial_count(costs))
        cluster = stack.enter_context(ExitStack())
        if costs.work:
            _train(costs, cluster)
        state.folder.save_job(job_record(state))
        with in_background([cluster.close]):
            save_baselines(state)
            return publish(state.folder)


def _with_inspected_models(state: JobState, execution: Execution) -> JobState:
    """Try the models that the cache does not know yet, and plan again with what was found."""
    file, inputs = state.plan.file, state.plan.inputs
    new = {
        k: m for k, m in inputs.sources.items() if isinstance(m, CachedModel) and not m.is_inspected
    }
    if not new:
        return state
    costs, sources = CostEstimate(state, execution), dict(inputs.sources)
    costs.check()
    _save_piece_counts(state)
    for name, model in new.items():
        with naming(file, "models", name):
            sources[name] = _inspected(model, costs.extracts_with(model.checkpoint))
    plan = plan_job(file, inputs._replace(sources=sources))
    return keeping_finished_cells(JobState(plan, state.folder))


def _inspected(model: CachedModel, will_extract: bool) -> CachedModel:
    try:
        model.checkpoint.fetch_weights()
    except InputError:
        if will_extract:
            raise
        return model  # Cached vectors are of use without the weights.
    fits = model.bytes <= psutil.virtual_memory().available / 2
    return model.inspect() if will_extract or fits else model


def _save_piece_counts(state: JobState) -> None:
    for dataset in state.plan.datasets:
        for vectors in dataset.vectors.values():
            vectors.save()


def _train(costs: CostEstimate, cluster: ExitStack) -> None:
    """Start Ray while the gold targets are computed, and train. `cluster` holds on to Ray."""
    state = costs.state
    with refreshing(state.folder) as draw_report:

        def refresh() -> None:
            state.folder.save_job(job_record(state))
            save_baselines(state)
            draw_report()

        def when_idle() -> None:
            preload()
            save_baselines(state)

        targets = dict.fromkeys(dataset.targets for dataset in state.plan.datasets)
        gold = [partial(own.gold, name) for own in targets for name in own.objectives]
        reader = LayerReader(costs)
        with in_background([partial(import_module, "torch"), *gold, reader.read_first]):
            own_ray = cluster.enter_context(connect(costs))
            from orthoray.sweep.driver import Driver

            driver = Driver(costs, own_ray, refresh, when_idle)
        state.folder.save_job(job_record(state))
        driver.run(reader)

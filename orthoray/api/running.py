"""A job from start to end. This joins `sweep` and `report`, which do not know each other."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from importlib import import_module

from orthoray.api.publishing import publish
from orthoray.api.refreshing import preload, refreshing
from orthoray.embeddings.housekeeping import in_use
from orthoray.embeddings.model import CachedModel
from orthoray.embeddings.source import VectorSource
from orthoray.job.loading import load_job
from orthoray.output.folder import OutputFolder, refuse_temporary
from orthoray.plan.baselines import save_baselines
from orthoray.plan.costs import CostEstimate
from orthoray.plan.description import describe, input_notes, trial_count
from orthoray.plan.execution import WAIT, Device, Execution
from orthoray.plan.inputs import naming, open_inputs
from orthoray.plan.job_data import open_data
from orthoray.plan.model_checks import equal_steps
from orthoray.plan.origins import update_origins
from orthoray.plan.planning import plan_job
from orthoray.plan.record import job_record
from orthoray.plan.state import JobState
from orthoray.plan.versions import keeping_finished_cells
from orthoray.results.analysis import Analysis
from orthoray.results.results import Results
from orthoray.support.errors import InputError
from orthoray.support.files import AnyPath, cache_root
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
    file = load_job(job, overrides)
    folder = OutputFolder(out)
    folder.check_usable()
    refuse_temporary(cache_root().resolve(), "ORTHORAY_CACHE")
    plan = plan_job(open_data(file, open_inputs(file, source)))
    return keeping_finished_cells(JobState(plan, folder))


def dry_run(state: JobState, execution: Execution) -> None:
    """Print what the job would take, and try its models. What is learnt is cached for the run."""
    costs = CostEstimate(state, execution)
    with suppress(OSError):
        _save_piece_counts(state)
    print(describe(costs))
    costs.check()
    sources = dict(state.plan.inputs.sources)
    for name, model in state.plan.inputs.sources.items():
        if isinstance(model, CachedModel) and _can_be_tried_now(model, costs):
            # An OSError is from a cache that cannot be written.
            with naming(state.plan.file, "models", name), suppress(OSError):
                sources[name] = model.inspect()
    equal_steps(state.plan.file, sources)  # Some weights are known to be equal only once loaded.


def _can_be_tried_now(model: CachedModel, costs: CostEstimate) -> bool:
    """Return whether a new model's weights are on this machine, and fit in its memory."""
    is_new = costs.extracts_with(model.checkpoint) and not model.is_inspected
    return is_new and model.checkpoint not in costs.downloads and model.fits_here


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
        update_origins(state)
        if costs.work:
            _train(costs)
        state.folder.save_job(job_record(state))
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
            sources[name] = _inspected(model, costs)
    plan = plan_job(open_data(file, inputs._replace(sources=sources)))
    return keeping_finished_cells(JobState(plan, state.folder))


def _inspected(model: CachedModel, costs: CostEstimate) -> CachedModel:
    will_extract = costs.extracts_with(model.checkpoint)
    try:
        model.checkpoint.fetch_weights()
    except InputError:
        if will_extract:
            raise
        return model  # Cached vectors are of use without the weights.
    if model.fits_here:
        return model.inspect()
    if not will_extract:
        return model
    with connect(costs) as own_ray:
        from orthoray.sweep.extraction import inspect_on_a_worker

        return inspect_on_a_worker(model, costs, own_ray)


def _save_piece_counts(state: JobState) -> None:
    for dataset in state.plan.datasets:
        for vectors in dataset.vectors.values():
            vectors.save()


def _train(costs: CostEstimate) -> None:
    """Start Ray while the gold targets are computed, and train."""
    state = costs.state
    with refreshing(state.folder) as draw_report, ExitStack() as cluster:

        def refresh() -> None:
            state.folder.save_job(job_record(state))
            save_baselines(state)
            draw_report()

        def when_idle() -> None:
            preload()
            save_baselines(state)

        members = (member for data in state.plan.training_sets for member in data.members)
        targets = dict.fromkeys(own.targets for own in (*state.plan.datasets, *members))
        gold = [partial(own.gold, name) for own in targets for name in own.objectives]
        reader = LayerReader(costs)
        with in_background([partial(import_module, "torch"), *gold, reader.read_first]):
            own_ray = cluster.enter_context(connect(costs))
            from orthoray.sweep.driver import Driver

            driver = cluster.enter_context(closing(Driver(costs, own_ray, refresh, when_idle)))
        state.folder.save_job(job_record(state))
        driver.run(reader)

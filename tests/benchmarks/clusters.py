"""A search against its full grid, and a job under a scheduler's limit on memory.

Both use layer 7 of BERT-base. Give them a treebank, as in `treebank=data/gum/dep`.
"""

import yaml

from orthoray import Probe
from orthoray.api.running import open_job
from orthoray.plan.costs import CostEstimate
from orthoray.plan.execution import Execution
from orthoray.plan.goals import final_score, winner
from orthoray.support.process_settings import environment
from tests.benchmarks.jobs import watch

SEARCH = {
    "model": "google-bert/bert-base-cased",
    "treebank": "UD_English-EWT@2.6",
    "layers": [7],
    "seeds": 1,
    "probes": ["dep_distance"],
    "lambda_s": {"min": 0.0005, "max": 0.1, "trials": 12},
}


def _job(scratch):
    (scratch / "job.yaml").write_text(yaml.safe_dump(SEARCH))
    return scratch / "job.yaml"


def search(options, scratch):
    """The grid runs into the search's folder, so it trains only the values that were stopped."""
    job = _job(scratch)
    watch(job, scratch / "out", options.overrides, 20)
    state = open_job(job, scratch / "out", options.overrides)
    [planned] = state.plan.searches
    found = state.winner(planned)
    epochs = sum(len(state.history(planned, trial)) for trial in planned.candidates)
    values = [trial.settings.lambda_s for trial in planned.candidates]
    watch(job, scratch / "out", [*options.overrides, f"lambda_s={values}"], 20)
    scores = [final_score(state.scores(trial), planned.rule) for trial in planned.candidates]
    best = planned.candidates[winner(planned.rule, scores)]
    all_epochs = sum(_epochs(state, trial) for trial in planned.candidates)
    yield (
        "a search of 12 values, against the grid",
        "75% of its steps, and its winner",
        f"{epochs / all_epochs:.0%} ({epochs} of {all_epochs} equal epochs); "
        f"λ_S = {found.settings.lambda_s:g} against {best.settings.lambda_s:g}",
    )


def _epochs(state, trial):

    return len(Probe.load(state.folder.trial_folder(trial.name)).curves["step"])


def allocation(options, scratch):
    """The search with its extraction, in a Slurm job of 4,000 MB. Nothing enforces that limit."""
    job = _job(scratch)
    with environment({"SLURM_MEM_PER_NODE": "4000", "ORTHORAY_CACHE": str(scratch / "cache")}):
        costs = CostEstimate(open_job(job, scratch / "out", options.overrides), Execution())
        run = watch(job, scratch / "out", options.overrides, 0.5, workers=None)
    yield (
        "memory of all processes, under a limit of 4.2 GB",
        "under the limit",
        f"{run.peak / 1e9:.1f} GB; planned {costs.memory_bytes(costs.workers) / 1e9:.1f} GB, "
        f"with workers: {costs.workers}",
    )

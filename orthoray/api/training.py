"""Training what remains of a job. This joins `sweep` and `report`, which do not know each other."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from importlib import import_module

from orthoray.api.refreshing import refreshing
from orthoray.output.progress import Activity
from orthoray.plan.baselines import save_baselines
from orthoray.plan.costs import CostEstimate
from orthoray.plan.planning import Plan
from orthoray.plan.record import job_record
from orthoray.support.threads import in_background
from orthoray.sweep.cluster.connection import connect


def train(costs: CostEstimate, activity: Activity) -> None:
    """Start Ray while the gold targets are computed, and train. The report is redrawn meanwhile."""
    state = costs.state

    def save_job() -> None:
        state.folder.save_job(job_record(state))

    with refreshing(state.folder) as draw_report, ExitStack() as cluster:

        def refresh() -> None:
            save_job()
            save_baselines(state)
            draw_report()

        with in_background([partial(import_module, "torch"), *_gold_steps(state.plan)]):
            is_local = cluster.enter_context(connect(costs.execution, costs.local_size))
            from orthoray.sweep.driver import Driver

            driver = Driver(costs, is_local, refresh, save_job, activity)
            cluster.enter_context(closing(driver))
        save_job()
        driver.run()


def _gold_steps(plan: Plan) -> list[Callable[[], object]]:
    """Return a call for each objective of each dataset, which computes its gold targets."""
    members = (member for training_set in plan.training_sets for member in training_set.members)
    all_targets = dict.fromkeys(dataset.targets for dataset in (*plan.datasets, *members))
    return [partial(targets.gold, name) for targets in all_targets for name in targets.objectives]

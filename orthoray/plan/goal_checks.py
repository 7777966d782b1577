"""Refusing a search whose goal is a metric that its probes will not have."""

from orthoray.datasets.targets import Targets
from orthoray.job.probe_options import SearchRange
from orthoray.plan.goals import goal_metric
from orthoray.probes.settings import Settings
from orthoray.support.errors import unknown


def goal_fault(rule: SearchRange, settings: Settings, targets: Targets) -> str | None:
    """Return why the search's probes have no dev value of its goal, or None if they have one."""
    metric = goal_metric(rule)
    if metric is None:
        return None
    from orthoray.evaluation.untrained import metrics_of  # Only such a goal needs torch here.

    metrics = metrics_of(
        settings,
        int(targets.lengths["dev"].sum()),
        lambda vectors: targets.corpus.split("dev", vectors),
    )
    if metric in metrics:
        return None
    goals = ["fewest_dims", *(f"best_{name}" for name in metrics)]
    return f"for {' with '.join(settings.objectives)}, {unknown('goal', rule.goal, goals)}"

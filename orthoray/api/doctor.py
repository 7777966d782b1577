"""Examining this machine, or a cluster's GPU nodes, for `orthoray doctor`."""

from functools import partial

from orthoray.doctor.examination import Diagnosis, examine, examine_quietly
from orthoray.plan.cards import save_card
from orthoray.plan.execution import Execution
from orthoray.support.errors import RunError
from orthoray.sweep.cluster.connection import joined

_show = partial(print, flush=True)


def doctor(execution: Execution) -> bool:
    """Print what is found, keep the slowest sound card's rates, and return whether all is sound."""
    on_cluster = execution.cluster is not None and execution.device != "cpu"
    verdicts = _examine_nodes(execution) if on_cluster else []
    verdicts = verdicts or [examine(execution.device, _show)]
    if cards := [verdict.card for verdict in verdicts if verdict.card]:
        save_card(slowest := min(cards, key=lambda card: card.bytes_a_second))
        _show(f"From now on, --dry-run prices jobs at the rates of this {slowest.name}.")
    return all(verdict.is_sound for verdict in verdicts)


def _examine_nodes(execution: Execution) -> list[Diagnosis]:
    """Return a verdict for each GPU node. Under `auto`, a cluster that has none gets none."""
    from orthoray.sweep.cluster.visiting import gpu_nodes, on_each_gpu_node

    verdicts = []
    with joined(execution.cluster or "auto"):
        if execution.device == "auto" and not gpu_nodes():
            return []
        for outcome in on_each_gpu_node(lambda: examine_quietly("cuda"), execution.wait):
            if isinstance(outcome, RunError):
                outcome = Diagnosis(False), [f"FAILED: {outcome}."]
            verdicts.append(outcome[0])
            _show(*outcome[1], sep="\n")
    return verdicts

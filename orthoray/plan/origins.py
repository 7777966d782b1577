"""Keeping what a finished probe says of its origin true.

A trial is named by content, so it is found again after its model or treebanks were renamed or
moved. Its probe.json holds their names and paths, by which `orthoray score` picks a rotation, a
wordnet and the model.
"""

from typing import cast

from orthoray.plan.state import JobState
from orthoray.probes.settings import Origin

_OF_TRAINING = ("orthoray", "solver_version")
"""These stay as they were when the probe was trained."""
_DECIDING_SCORES = ("treebanks", "adapted_to", "wordnets", "brackets", "languages", "max_pieces")


def update_origins(state: JobState) -> None:
    """Give each of the job's finished probes the origin that training it now would give it."""
    if not state.folder.has_trials():
        return
    for trial in state.trials():
        if (stored := state.folder.origin(trial.name)) is None:
            continue
        present = trial.origin()
        if "model_digest" in stored:  # It is unknown to a run that has only cached vectors.
            present.setdefault("model_digest", stored["model_digest"])
        if _is_outdated(stored, present):
            kept = {key: value for key, value in stored.items() if key in _OF_TRAINING}
            state.folder.save_origin(trial.name, cast(Origin, {**present, **kept}))


def _is_outdated(stored: Origin, present: Origin) -> bool:
    """Return whether a probe's card is to be written again.

    A card that another version of orthoray wrote is touched only where it would give a wrong score.
    The path of a model that has moved gives no wrong score, because such a model is refused.
    """
    if stored.get("orthoray") == present["orthoray"]:
        return stored != present
    return any(key in stored and stored.get(key) != present.get(key) for key in _DECIDING_SCORES)

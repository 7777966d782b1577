"""What the log says about a search."""

from orthoray.plan.state import JobState
from orthoray.plan.trials import Search

_SYMBOLS = {"lambda_s": "λ_S", "lambda_o": "λ_O"}


def search_text(search: Search) -> str:
    """Return the subject of a sentence: "The search over λ_S for dep_depth on layer 7"."""
    first = search.candidates[0]
    symbols = " and ".join(_SYMBOLS[key] for key in _searched_values(search))
    objectives = " + ".join(first.settings.objectives)
    return f"The search over {symbols} for {objectives} on layer {first.layer}"


def verdict(search: Search, state: JobState) -> str:
    """Return the winner of a search in words, and whether a better one may be out of its range."""
    winner = state.winner(search)
    if winner is None:
        return f"{search_text(search)} has no winner, since none of its trials finished."
    stopped = sum(
        not state.is_done(trial) and state.history(search, trial) is not None
        for trial in search.candidates
    )
    searched = _searched_values(search)
    won = {key: getattr(winner.settings, key) for key in searched}
    values = " and ".join(f"{_SYMBOLS[key]} = {value:g}" for key, value in won.items())
    sentences = [
        f"{search_text(search)} stopped {stopped} of its {len(search.candidates)} values early.",
        f"The winner is {values} ({winner.name}).",
    ]
    for key, tried in searched.items():
        if won[key] in (min(tried), max(tried)):
            is_lowest = won[key] == min(tried)
            end = "lower" if is_lowest else "upper"
            fix = "lower `min`" if is_lowest else "raise `max`"
            sentences.append(
                f"Its {_SYMBOLS[key]} lies at the {end} end of the range; {fix} to see whether a "
                "better one lies beyond it."
            )
    return " ".join(sentences)


def _searched_values(search: Search) -> dict[str, set[float]]:
    """Return the values of each λ that the search varies, by the λ's key."""
    values = {
        key: {getattr(trial.settings, key) for trial in search.candidates} for key in _SYMBOLS
    }
    return {key: tried for key, tried in values.items() if len(tried) > 1}

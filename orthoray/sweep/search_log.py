"""What the log says about a search."""

from orthoray.plan.state import JobState
from orthoray.plan.trials import Search, Trial


def search_text(search: Search) -> str:
    """Return the subject of a sentence: "The search over λ_S for dep_depth on layer 7"."""
    lowest = search.candidates[0]
    symbol, _ = _searched_value(search, lowest)
    objectives = " + ".join(lowest.settings.objectives)
    return f"The search over {symbol} for {objectives} on layer {lowest.layer}"


def verdict(search: Search, state: JobState) -> str:
    """Return the winner of a search in words, and whether a better one may be out of its range."""
    winner = state.winner(search)
    if winner is None:
        return f"{search_text(search)} has no winner, since none of its trials finished."
    symbol, value = _searched_value(search, winner)
    stopped = sum(
        not state.is_done(trial) and state.history(search, trial) is not None
        for trial in search.candidates
    )
    text = (
        f"{search_text(search)} stopped {stopped} of its {len(search.candidates)} values early. "
        f"The winner is {symbol} = {value:g} ({winner.name})."
    )
    if winner == search.candidates[0]:
        text += " It lies at the lower end of the range, so a lower `min` may find a better one."
    elif winner == search.candidates[-1]:
        text += " It lies at the upper end of the range, so a higher `max` may find a better one."
    return text


def _searched_value(search: Search, candidate: Trial) -> tuple[str, float]:
    """Return the symbol of the λ that the search varies, and the candidate's value of it."""
    if search.candidates[0].settings.lambda_s != search.candidates[-1].settings.lambda_s:
        return "λ_S", candidate.settings.lambda_s
    return "λ_O", candidate.settings.lambda_o

"""Names for Ray's tasks, which its dashboard and the process list show."""

from orthoray.plan.trials import Stack


def stack_text(stack: Stack) -> str:
    return stack[0].name if len(stack) == 1 else f"{stack[0].name} and {len(stack) - 1} more"


class TaskNames:
    """Names the calls that train trials, and says in each name how far the run has come.

    The dashboard's own count cannot say that. It knows only the tasks that have been submitted,
    and a task is not submitted until its layer is in the object store.
    """

    def __init__(self, trials: int) -> None:
        self._trials = trials
        self._submitted = 0

    def of(self, verb: str, stack: Stack) -> str:
        """Return the name of the next call, as in `train A-dep_depth-L07-s0-… (4 of 41)`."""
        self._submitted += len(stack)
        return f"{verb} {stack_text(stack)} ({self._submitted} of {self._trials})"

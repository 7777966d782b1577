"""From a job to finished trials: the plan, the trial function, and its two callers on Ray."""

"""`orthoray fetch`."""

from orthoray.cli.run import JobArgument, Overrides


def fetch(job: JobArgument, overrides: Overrides = None) -> None:
    """Download all that a job needs, so that it can then run without a network."""
    from orthoray.api import fetching

    fetching.fetch(job, overrides or ())
    print("The job now runs without a network, wherever this machine's caches can be read.")

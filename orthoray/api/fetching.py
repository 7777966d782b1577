"""Downloading all that a job needs, so that it then runs without a network."""

from collections.abc import Sequence

from orthoray.datasets.targets import needs_wordnet
from orthoray.job.loading import load_job
from orthoray.plan.inputs import naming, open_inputs
from orthoray.plan.job_data import open_data
from orthoray.structures import wordnet
from orthoray.support.files import AnyPath
from orthoray.support.progress import say


def fetch(job: AnyPath, overrides: Sequence[str] = ()) -> None:
    """Download the job's treebanks, tokenizers, WordNet and weights. No model is loaded."""
    file = load_job(job, overrides)
    data = open_data(file, open_inputs(file))
    if any(needs_wordnet(dataset.targets.objectives) for dataset in data.datasets.values()):
        wordnet.fetch()
    for name, source in data.inputs.sources.items():
        with naming(file, "models", name):
            source.download()
        say(f"{name} is on this machine.")

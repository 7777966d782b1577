"""The default solver on few sentences, and on wide vectors."""

import statistics
import time

import numpy as np
import yaml
from safetensors.numpy import save_file

import orthoray
from orthoray.api.running import open_job
from orthoray.corpus.grammar import generate_conllu
from orthoray.corpus.reader import read_conllu
from orthoray.evaluation.scores import score
from orthoray.plan.costs import CostEstimate
from orthoray.plan.execution import Execution
from orthoray.plan.timing import job_seconds
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.fitting import fit_one
from tests.benchmarks.jobs import WORKERS, watch
from tests.benchmarks.solvers import load_layer
from tests.benchmarks.studies import BASE
from tests.helpers import splits_of
from tests.planted import embed, plant

WIDTHS = 1024, 4096


def small_treebanks(options, scratch):
    """Seeded samples of the training split, scored on dev. Give a treebank such as GUM."""
    splits = load_layer([*BASE, *options.overrides], scratch)
    for sentences in (33, 110, 330, 1100):
        found = []
        for seed in range(3):
            order = np.random.default_rng(100 + seed).permutation(len(splits["train"]))
            train = splits["train"].of_sentences(order[:sentences])
            probe = fit_one(Settings(objectives=("dep_distance",), seed=seed), train, splits["dev"])
            scores = score(probe, splits["dev"])["dep_distance"]
            found.append((scores["uuas"], scores["spearman"], int(probe.selected().sum())))
        uuas, spearman, dims = map(statistics.mean, zip(*found, strict=True))
        result = f"UUAS {uuas:.1f}, ρ {spearman:.3f}, {dims:.0f} dimensions"
        yield f"{sentences:,} sentences, on dev", "150 dimensions at most", result
    planted = plant(150, width=1024, rank=32)
    dims = int(orthoray.fit(planted.vectors, distances=planted.distances()).selected().sum())
    yield "trees planted in 32 of 1,024 dimensions, 150 sentences", "200 at most", f"{dims}"


def _planted_job(folder, sentences, width):
    """Generated sentences, whose stored vectors hold their trees in 32 dimensions."""
    folder.mkdir()
    random = np.random.default_rng(0)
    mixing = np.linalg.qr(random.standard_normal((width, 32)))[0].T.astype("f4")
    for seed, (split, count) in enumerate({"train": sentences, "dev": 100, "test": 100}.items()):
        (folder / f"{split}.conllu").write_text(generate_conllu(count, seed))
        vectors = {}
        for number, sentence in enumerate(read_conllu(folder / f"{split}.conllu")):
            noise = random.standard_normal((len(sentence), width), "f4")
            tree = embed(sentence.heads, max(32, len(sentence)), random)[:, :32].astype("f4")
            vectors[str(number)] = (noise + 8 * tree @ mixing).astype("f2")
        save_file(vectors, folder / f"{split}.safetensors")
    files = {split: f"{split}.safetensors" for split in ("train", "dev", "test")}
    job = {"models": {"planted": {"vectors": files}}, "treebank": ".", "seeds": 1}
    (folder / "job.yaml").write_text(yaml.safe_dump(job | {"probes": ["dep_distance"]}))
    return folder / "job.yaml"


def widths(_, scratch):
    """A job of one trial, and that trial alone with its layer's principal axes."""
    for sentences in (150, 5000):
        seconds = []
        for width in WIDTHS:
            job = _planted_job(scratch / f"{sentences}-{width}", sentences, width)
            state = open_job(job, job.with_name("out"))
            estimate = job_seconds(CostEstimate(state, Execution(workers=WORKERS)))
            run = watch(job, job.with_name("out"), seconds_between_looks=20)
            result = f"{estimate:.0f} s for a job of {run.seconds:.0f} s"
            yield f"`--dry-run`, {sentences:,} sentences of width {width:,}", "within 2x", result
            splits, started = splits_of(state, 0), time.perf_counter()
            probe = fit_one(Settings(objectives=("dep_distance",)), splits["train"], splits["dev"])
            score(probe, splits["test"], ablate=True)
            seconds.append(time.perf_counter() - started)
        result = f"{seconds[1] / seconds[0]:.1f}x: {seconds[1]:.1f} s against {seconds[0]:.1f} s"
        yield f"a trial with its axes, {sentences:,} sentences, 4 times the width", "6x", result

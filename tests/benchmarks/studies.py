"""What comparisons, languages and labels cost. The real vectors are bert-base-cased's layer 7."""

import statistics
import time
from dataclasses import replace

import numpy as np
import yaml

from orthoray.api.running import open_job
from orthoray.corpus.grammar import generate_conllu
from orthoray.datasets.baselines import score_baselines
from orthoray.output.folder import OutputFolder
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import principal_axes
from orthoray.results.analysis import Analysis
from orthoray.results.collecting import collect_scores
from orthoray.results.layer_tests import layer_tests
from orthoray.results.paired_tests import paired_tests
from orthoray.results.summaries import summarised
from orthoray.sweep.stacks import TrialData, run_stack
from tests.benchmarks.jobs import QUICK, growth, watch
from tests.benchmarks.solvers import load_layer
from tests.tiny import build_model

BASE = ["model=google-bert/bert-base-cased", "layers=7", "max_pieces=512"]
DISTANCE = ("dep_distance",)


def many_models(_, scratch):
    def job(count):
        folder = scratch / str(count)
        models = [str(build_model(folder / f"model{n}", seed=n)) for n in range(count)]
        (folder / "a.conllu").write_text(generate_conllu(2000))
        text = {"models": models, "treebank": "a.conllu", "seeds": 2, "probes": "dep_distance"}
        (folder / "job.yaml").write_text(yaml.safe_dump(text))
        return watch(
            folder / "job.yaml", folder / "out", [], 1, ORTHORAY_CACHE=str(folder / "cache")
        )

    yield "2 to 20 tiny models", "at most 12x the time, and no more memory", growth(job(2), job(20))


def intervals(options, scratch):
    """The bootstrap, the baselines and the paired tests are timed again, after the job."""
    overrides = [*BASE, *options.overrides]
    load_layer(overrides, scratch / "filling")
    run, folder = watch(QUICK, scratch / "out", overrides, 20), OutputFolder(scratch / "out")
    targets = open_job(QUICK, folder.path, overrides).plan.datasets[0].targets
    found = collect_scores(folder)
    analysis, started = Analysis(found), time.perf_counter()
    summarised(found.results, found.by_sentence)
    paired_tests(analysis)
    layer_tests(analysis)
    for split in targets.sentences:
        score_baselines(targets, split)
    seconds = time.perf_counter() - started
    share = f"{seconds / run.seconds:.1%}: {seconds:.1f} s of {run.seconds:.0f} s"
    yield "intervals, baselines and tests, of a job of 12 trials", "under 10%", share


def trial_seconds(splits, **settings):
    """The median of three seeds' training and evaluation."""
    data, times = TrialData(splits, principal_axes(splits["train"].vectors), frozenset(), []), []
    for seed in range(3):
        started = time.perf_counter()
        [news] = run_stack({0: Settings(seed=seed, **settings)}, data)
        assert news[0].scores
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def _against(seconds, usual):
    return f"{seconds / usual:.2f}x: {seconds:.1f} s against {usual:.1f} s"


def languages(options, scratch):
    """A language is a twentieth of the treebank."""
    whole = load_layer([*BASE, *options.overrides], scratch)

    def cut(count, apart=True):
        sizes = {name: [len(split) // 20] * count for name, split in whole.items()}
        return {
            name: replace(
                whole[name].of_sentences(np.arange(sum(parts))), sizes=parts if apart else ()
            )
            for name, parts in sizes.items()
        }

    single = {
        count: trial_seconds(cut(count, apart=False), objectives=DISTANCE) for count in (2, 20)
    }
    for title, each in (("one rotation", False), ("a rotation each", True)):
        shared = {
            count: trial_seconds(
                cut(count), objectives=DISTANCE, rotations=tuple(range(count * each))
            )
            for count in single
        }
        for count, seconds in shared.items():
            yield (
                f"{title}, {count} languages, against one of as many words",
                "1.5x",
                _against(seconds, single[count]),
            )
        yield f"{title}, 20 languages against 2", "12x", _against(shared[20], shared[2])


def labels(options, scratch):
    splits = load_layer([*BASE, "probes=[dep_distance, dep_label]", *options.overrides], scratch)
    usual = trial_seconds(splits, objectives=DISTANCE)
    for title, settings in (
        ("a distance with labels", {"objectives": (*DISTANCE, "dep_label")}),
        ("a polar probe", {"objectives": DISTANCE, "kind": "polar"}),
    ):
        yield (
            f"{title}, against a dep_distance trial",
            "2x",
            _against(trial_seconds(splits, **settings), usual),
        )

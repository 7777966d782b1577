"""Jobs on one GPU, with no network: the model has BERT-large's shape and random weights."""

import os
import statistics
import subprocess
import sys
import time
from functools import cache, wraps
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from tokenizers import trainers

from orthoray.api.running import open_job
from orthoray.corpus.grammar import generate_conllu
from orthoray.corpus.treebank import load_treebank
from orthoray.doctor.rates import measure_card
from orthoray.output.folder import OutputFolder
from orthoray.plan.cards import card_to_price, save_card
from orthoray.plan.costs import CostEstimate
from orthoray.plan.execution import Execution
from orthoray.plan.gpu_timing import gpu_estimate
from orthoray.probes.settings import Settings
from orthoray.probes.solvers.axes import principal_axes
from orthoray.support.process_settings import environment
from orthoray.sweep.stacks import TrialData, run_stack
from tests.benchmarks.jobs import QUICK, trial_seconds
from tests.helpers import ROOT, splits_of
from tests.tiny import wordpiece

BERT_LARGE = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
}
SEEDS, VOCABULARY, SENTENCES = 18, 12_000, 16_000


@cache
def _inputs(overrides):
    """A folder that lives as long as the process, and overrides that name the model in it."""
    holder = TemporaryDirectory()
    folder, given = Path(holder.name), dict(word.split("=", 1) for word in overrides)
    (folder / "generated.conllu").write_text(generate_conllu(SENTENCES))
    treebank = given.get("treebank", str(folder / "generated.conllu"))
    core, names = wordpiece()
    trainer = trainers.WordPieceTrainer(
        vocab_size=VOCABULARY, special_tokens=list(names.values()), show_progress=False
    )
    train = load_treebank(treebank).splits["train"]
    core.train_from_iterator((" ".join(sentence.forms) for sentence in train), trainer)
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, **names).save_pretrained(folder)
    torch.manual_seed(0)
    with torch.device("cuda"):
        config = transformers.BertConfig(vocab_size=core.get_vocab_size(), **BERT_LARGE)
        transformers.BertModel(config).save_pretrained(folder)
    torch.cuda.empty_cache()
    return holder, [f"model={folder}", f"treebank={treebank}", *overrides]


def on_a_gpu(part):
    """Give the part its inputs and an empty cache, or say that it was not measured."""

    @wraps(part)
    def measure(options, scratch):
        if not torch.cuda.is_available():
            yield part.__name__, "", "unmeasured: there is no CUDA device"
            return
        with environment({"ORTHORAY_CACHE": str(scratch / "cache")}):
            yield from part(_inputs(tuple(options.overrides))[1], scratch / "out")

    return measure


def _run(job, overrides, out):
    """The job's seconds, and the share of them in which the GPU was running a kernel."""
    gpu = f"--id=GPU-{torch.cuda.get_device_properties(0).uuid}"
    query = "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=200"
    command = [sys.executable, "-m", "orthoray", "run", job, *overrides, "--out", out]
    one_gpu = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
    with subprocess.Popen(["nvidia-smi", gpu, *query], stdout=subprocess.PIPE) as sampler:
        try:
            started = time.perf_counter()
            subprocess.run(
                [*command, "--device=cuda"],
                stdout=subprocess.DEVNULL,
                env=os.environ | one_gpu,
                check=True,
            )
            seconds = time.perf_counter() - started
        finally:
            sampler.terminate()
        return seconds, statistics.mean(map(int, sampler.stdout)) / 100


@on_a_gpu
def quick(overrides, out):
    overrides = [word for word in overrides if not word.startswith("layers=")]
    seconds, busy = _run(QUICK, overrides, out)
    yield "`jobs/quick.yaml`, from an empty cache", "", f"{seconds:.0f} s; GPU busy {busy:.0%}"

    splits = splits_of(open_job(QUICK, out, overrides), 17, "cuda")
    axes = principal_axes(splits["train"].vectors)
    data = TrialData(splits, axes, frozenset(), [])
    for objective, target in (("dep_distance", "0.05 s to fit"), ("dep_depth", "")):
        trials = {seed: Settings(objectives=(objective,), seed=seed) for seed in range(SEEDS)}
        for _ in ("loads the libraries", "is timed"):
            scores = [o.scores for news in run_stack(trials, data) for o in news.values()]
        fit, scoring = (total / SEEDS for total in trial_seconds(scores))
        result = f"{fit:.3f} s to fit, {scoring:.3f} s to score"
        yield f"a {objective} trial, in a stack of {SEEDS}", target, result


@on_a_gpu
def grid(overrides, out):
    job = ROOT / "jobs/paper.yaml"
    with environment({"ORTHORAY_CACHE": str(out.with_name("other-cache"))}):
        save_card(measure_card(torch.device("cuda"))[1])
        costs = CostEstimate(open_job(job, out, overrides), Execution())
        estimate = gpu_estimate(costs, card_to_price())
    seconds, busy = _run(job, overrides, out)
    trials = len(OutputFolder(out).job()["trials"])
    yield (
        f"`jobs/paper.yaml`, {trials:,} trials, from an empty cache to the report",
        "300 s on an H100",
        f"{seconds:.0f} s, {seconds / trials:.3f} s a trial; GPU busy {busy:.0%}",
    )
    result = f"{estimate.seconds:.0f} s, in {estimate.stacks} stacks"
    yield "`--dry-run` on that job", "within a factor of 2", result

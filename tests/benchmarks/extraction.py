"""The model's forward pass: against the machine's rate of matrix products, and at many sites."""

import statistics
import time

import torch

from orthoray.api.running import open_job
from orthoray.embeddings.extraction import Extractor, compact
from orthoray.embeddings.options import Reading
from tests.benchmarks.jobs import QUICK

DECODERS = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"


def product_rate():
    """Operations a second on large square matrices, by the quicker of the two BLAS libraries."""
    matrix = torch.randn(2048, 2048)
    rates = []
    for operand in (matrix, matrix.numpy()):
        times = []
        for _ in range(5):
            started = time.perf_counter()
            operand @ operand
            times.append(time.perf_counter() - started)
        rates.append(2 * len(matrix) ** 3 / statistics.median(times))
    return max(rates)


def measure(options, scratch):
    """The shard of middling sentences, all layers. Padding and attention count as no work."""
    dataset = open_job(QUICK, scratch, options.overrides).plan.datasets[0]
    dataset.source.download()
    entry = dataset.vectors["train"]
    layers = range(dataset.source.shape.layers + 1)
    pieces = entry.shard_pieces(len(entry.shards) // 2)
    extractor = Extractor(dataset.source.checkpoint.folder, torch.device("cpu"))
    extractor.word_vectors(pieces[:1], layers)  # Reads the weights from disk.
    weights = sum(p.numel() for p in extractor.states.blocks.parameters() if p.ndim == 2)

    before = product_rate()
    started = time.perf_counter()
    for vectors in extractor.word_vectors(pieces, layers).values():
        compact(vectors)
    rate = 2 * weights * sum(len(p.ids) for p in pieces) / (time.perf_counter() - started)
    peak = (before + product_rate()) / 2
    yield (
        "extraction",
        "80% of the matrix-product rate",
        f"{rate / peak:.0%}: {rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s",
    )


def sites(options, scratch):
    """Three sites and two poolings beside one of each, at all layers, for half a middling shard."""
    for model in DECODERS:
        overrides = [*options.overrides, f"model={model}", "layers=1"]
        dataset = open_job(QUICK, scratch, overrides).plan.datasets[0]
        dataset.source.download()
        entry = dataset.vectors["train"]
        pieces = entry.shard_pieces(len(entry.shards) // 2)[::2]
        layers = range(1, dataset.source.shape.layers + 1)
        one = [Reading("residual", "mean", layer) for layer in layers]
        six = [
            Reading(site, pooling, layer)
            for site in ("residual", "attention", "mlp")
            for pooling in ("mean", "last")
            for layer in layers
        ]
        extractor = Extractor(dataset.source.checkpoint.folders, torch.device("cpu"))
        extractor.read(pieces[:1], six)  # Reads the weights from disk, and finds the sites.
        seconds = [_seconds(extractor, pieces, readings) for readings in (one, six, six, one)]
        alone = min(seconds[0], seconds[3])
        together = min(seconds[1], seconds[2])
        yield (
            f"three sites and two poolings of {dataset.source.label}",
            "1.3 times one extraction at most",
            f"{together / alone:.2f} times: {together:.1f} s and {alone:.1f} s",
        )


def _seconds(extractor, pieces, readings):
    """The processor's time for what a worker does with a shard, up to what the cache stores."""
    started = time.process_time()
    for vectors in extractor.read(pieces, readings).values():
        compact(vectors)
    return time.process_time() - started

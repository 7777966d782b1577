"""`orthoray judge` against scoring one sentence at a time, and its memory on a long file."""

import json
import re
import subprocess
import sys
import time

import transformers

from orthoray.api.judging import judge
from scripts.agreement_pairs import agreement_pairs
from tests.language_models import build_language_model, causal_score

MODEL = "openai-community/gpt2"
_PAIRS = 500
_PAIRS_ONE_AT_A_TIME = 60
_SHORT_FILE = 3000
_REPORTING_ITS_PEAK = """
import atexit, orthoray.cli
atexit.register(lambda: print(open("/proc/self/status").read()))
orthoray.cli.main()
"""


def _seconds_a_pair_alone(pairs):
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    texts = [tokenizer.bos_token + pair[key] for pair in pairs for key in ("good", "bad")]
    causal_score(model, tokenizer(texts[0])["input_ids"])  # Reads the weights from disk.
    started = time.process_time()
    for text in texts:
        causal_score(model, tokenizer(text)["input_ids"])
    return (time.process_time() - started) / len(pairs)


def _peak_bytes(model, count, scratch):
    file = scratch / f"{count}.jsonl"
    file.write_text("".join(f"{json.dumps(pair)}\n" for pair in agreement_pairs(count)))
    arguments = ["judge", model, file, "--out", scratch / str(count)]
    command = [sys.executable, "-c", _REPORTING_ITS_PEAK, *arguments]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", printed)[1])


def measure(_options, scratch):
    """Times are of the CPU. That of `judge` includes loading and trying the model."""
    build_language_model(scratch / "tiny", "gpt2", num_hidden_layers=1)
    short, long = (_peak_bytes(scratch / "tiny", n * _SHORT_FILE, scratch) for n in (1, 10))
    yield (
        f"`judge`'s peak memory on {10 * _SHORT_FILE:,} pairs against {_SHORT_FILE:,}, tiny model",
        "no growth",
        f"{long / 1e6:.0f} MB against {short / 1e6:.0f} MB",
    )
    pairs = list(agreement_pairs(_PAIRS))
    alone = _seconds_a_pair_alone(pairs[:_PAIRS_ONE_AT_A_TIME])
    started = time.process_time()
    judge(MODEL, pairs, device="cpu")
    together = (time.process_time() - started) / len(pairs)
    yield (
        f"`judge` on {_PAIRS} pairs with GPT-2, against one sentence at a time",
        "at least 3x",
        f"{alone / together:.1f}x: {1000 * together:.0f} ms a pair against {1000 * alone:.0f} ms",
    )

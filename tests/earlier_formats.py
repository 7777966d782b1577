"""Rewriting today's output folders as earlier releases stored them."""

import json

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from orthoray.storage.documents import with_checksum
from orthoray.support.files import file_digest


def save_in_format_2(folder):
    """Rewrite job.json without the repeats, the listed candidates and what came later still."""
    job = folder.job()
    objectives = job.pop("objectives")
    job["controls"] = [name for name in objectives if objectives[name]["control"]]
    for dataset in job["datasets"]:
        del dataset["repeats"]
        for counts in dataset["splits"].values():
            counts["also_in_train"] = 0
    for search in job["searches"]:
        del search["also_listed"]
    job |= {
        "format": 2,
        "model": next(iter(job["models"].values())),
        "treebank": job["datasets"][0],
    }
    (folder.path / "job.json").write_text(with_checksum(job))


def save_scores_in_format_1(folder):
    for record in [
        *folder.path.glob("trials/*/scores.json"),
        *folder.path.glob("baselines/*.json"),
    ]:
        path = record.with_suffix(".safetensors")
        with safe_open(path, "numpy") as file:
            parts = json.loads(file.metadata()["header"])["parts"]
        save_file(load_file(path), path, {"parts": json.dumps(parts)})
        content = json.loads(record.read_text()) | {"format": 1, "sentences": file_digest(path)}
        content.pop("notes", None)
        record.write_text(with_checksum(content))

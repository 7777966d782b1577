import json
import tarfile

import numpy as np
import pytest
from pydantic import TypeAdapter

from orthoray import InputError
from orthoray.output.folder import OutputFolder
from orthoray.output.records import JobRecord, StoredScores
from orthoray.storage.documents import DocumentKind, with_checksum
from orthoray.storage.job_record import JOB_RECORD
from orthoray.storage.repeats import _repeats_in
from orthoray.storage.sentence_tables import SentenceTable
from tests.helpers import ROOT

KIND = DocumentKind([lambda old, _: old | {"b": old["a"] + 1}, lambda old, _: {"c": old["b"]}])


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for archive in (ROOT / "tests/released").glob("*.tar.xz"):
        with tarfile.open(archive) as files:
            files.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("stored", [{"format": 1, "a": 1}, {"format": 2, "b": 2}, None])
def test_a_reader_gets_todays_content_whatever_the_format(tmp_path, stored):
    path = tmp_path / "a.json"
    path.write_text(with_checksum(stored) if stored else KIND.text({"c": 2}))
    assert KIND.read(path, {"c": int}) == {"c": 2}


@pytest.mark.parametrize("stored", [{"format": 1}, {"format": 0, "c": 2}, {"format": 3, "c": "x"}])
def test_a_document_that_cannot_be_upgraded_counts_as_damaged(tmp_path, stored):
    (tmp_path / "a.json").write_text(json.dumps(stored))
    assert KIND.read(tmp_path / "a.json", {"c": int}) is None


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "a.json").write_text(with_checksum({"format": 4}))
    with pytest.raises(InputError, match="has format 4, and this orthoray reads up to 3"):
        KIND.read(tmp_path / "a.json", {})


@pytest.mark.parametrize("name", ["finished", "part-finished", "languages", "models"])
def test_released_records_have_todays_types_and_no_other_keys(released, name):
    folder = OutputFolder(released / name)
    job = folder.job()
    TypeAdapter(JobRecord).validate_python(job, extra="forbid")
    for scores in filter(None, map(folder.stored_scores, job["trials"])):
        TypeAdapter(StoredScores).validate_python(scores, extra="forbid")


def test_an_old_job_pins_its_hub_models_and_tells_of_its_leaks(released, tmp_path):
    job = json.loads((released / "models/job.json").read_text())
    job["job"]["models"]["bert"] = {"model": "some/bert", "revision": "step5", "dtype": "float16"}
    job["models"]["bert"] |= {"name": "some/bert", "revision": "abc+123"}
    job["datasets"][0]["splits"]["test"]["also_in_train"] = 3
    (tmp_path / "job.json").write_text(with_checksum(job))
    upgraded = JOB_RECORD.read(tmp_path / "job.json", {})
    assert upgraded["pins"] == {"some/bert@step5": {"revision": "abc"}}
    assert upgraded["models"]["bert"]["options"] == {"dtype": "float16"}
    assert ["on 3 of the test sentences" in note for note in upgraded["notes"]] == [True]


def test_repeats_are_told_by_their_scores_and_equal_counts_are_not_repeats():
    random = np.random.default_rng(0)
    order = [*range(300), 7, 7, 120]
    lengths = random.integers(5, 9, 300)[order]
    edges = random.integers(0, 4, 300)[order]
    pearson = random.permutation(np.linspace(0.5, 0.9, 300))[order]
    pearson += random.normal(0, 1e-6, len(order))
    measures = [("dep_distance", "uuas"), ("dep_distance", "pearson")]
    sums = np.array([edges, pearson])
    counts = np.array([lengths - 1, np.ones(len(order))])
    table = SentenceTable(measures, sums, counts, lengths, [], np.zeros(0))
    assert _repeats_in(table) == [(300, 7), (301, 7), (302, 120)]
    assert (
        _repeats_in(table._replace(measures=measures[:1], sums=sums[:1], counts=counts[:1])) is None
    )

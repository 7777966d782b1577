import pytest

import orthoray

HOSTILE = {"the": "=1+1", "this": "<script>alert(1)</script>", "every": r"\input{x}&$_"}
JOB = """
layers: [1, 2]
seeds: 2
probes:
  - {preset: II, objectives: [dep_distance, rnd_depth]}
  - {preset: A, objectives: [dep_distance, rnd_depth]}
  - {objectives: [dep_depth, dep_distance, pos_depth], layers: [2]}
"""


@pytest.fixture(scope="package")
def published(cluster, write_job, treebank, tmp_path_factory):
    """A whole run, on a treebank whose commonest words are markup."""
    folder = tmp_path_factory.mktemp("published")
    text = treebank.read_text()
    for word, markup in HOSTILE.items():
        for form in (word, word.capitalize()):
            text = text.replace(f"\t{form}\t{word}\t", f"\t{markup}\t{word}\t")
    (folder / "a.conllu").write_text(text)
    return orthoray.run(write_job(folder, JOB, treebank=folder / "a.conllu"), folder / "my out?")

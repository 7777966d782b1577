import gzip
import json

import numpy as np
import pytest
import torch

from orthoray import InputError, Probe, score_file
from orthoray.api.running import open_job
from orthoray.corpus.reader import read_conllu
from orthoray.plan.description import input_notes
from orthoray.probes.settings import Settings
from orthoray.structures.open_wordnet import OpenWordnet
from orthoray.structures.wordnet import look_up

LINES = [
    "# A wordnet\tspa\turl\tlicence",
    "02084071-n\tspa:lemma\tPerro_Fiel",
    "02084071-n\tspa:def\t0\tun animal",
    "02121620-n\tlemma\tgato",
    "00001740-a\tspa:lemma\tcapaz",
    "02084071-n\tspa:lemma\t",
]


@pytest.mark.parametrize(
    ("language", "code", "counts"),
    [
        ("es", "spa", (732, 630, 2292)),
        ("fr", "fra", (678, 646, 2411)),
        ("sl", "slv", (657, 572, 2289)),
    ],
)
def test_the_dev_counts(cli, data, wordnet, language, code, counts):
    file, tab = (
        data / f"multilingual/{language}/{language}-dev.conllu.gz",
        data / f"omw/{code}/wn-data-{code}.tab.gz",
    )
    found = json.loads(cli("check", file, "--wordnet", tab, "--json")[1])
    assert (found["wordnet"]["nouns_and_verbs"], *found["targets"]["lex_depth"].values()) == counts


@pytest.mark.parametrize("name", ["a.tab", "a.tab.gz"])
def test_lemmas_get_the_english_hierarchy(wordnet, tmp_path, name):
    content = "\r\n".join(LINES).encode("utf-8-sig")
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    spanish = OpenWordnet(tmp_path / name)
    dog, cat = spanish.look_up("perro fiel", "NOUN"), spanish.look_up("Gato", "NOUN")
    assert dog.ancestors.keys() <= look_up("dog", "NOUN").ancestors.keys()
    assert (dog.depth, dog.edges_to(cat, simulate_root=False)) == (8, 4)
    assert (
        spanish.look_up("gato", "VERB")
        is spanish.look_up("capaz", "ADJ")
        is spanish.look_up("", "NOUN")
        is None
    )


@pytest.mark.parametrize(
    "line",
    [
        "02084071-n spa:lemma perro",
        "2084071-n\tlemma\tperro",
        "02084071-n\tlemma",
        "02084072-n\tlemma\tx",
    ],
)
def test_a_broken_line_is_named(wordnet, tmp_path, line):
    (tmp_path / "a.tab").write_text("\n".join([*LINES, line]))
    with pytest.raises(InputError, match=r"a\.tab:7: "):
        OpenWordnet(tmp_path / "a.tab").check_synsets()


def test_a_job_reports_coverage_and_refuses_too_little(data, wordnet, write_job, tmp_path):
    job = write_job(
        tmp_path, "layers: 1\nprobes: lex_depth", treebank=data / "multilingual/es/es-dev.conllu.gz"
    )
    state = open_job(
        job, tmp_path / "out", [f"wordnets={data}/omw/spa/wn-data-spa.tab.gz", "max_pieces=128"]
    )
    assert "wn-data-spa.tab.gz knows 8" in input_notes(state.plan)
    for overrides, cause in (
        ([], "WordNet is English"),
        ([f"wordnets={data}/omw/slv/wn-data-slv.tab.gz"], "knows only"),
    ):
        with pytest.raises(InputError, match=cause):
            open_job(job, tmp_path / "out", overrides)


def test_a_probe_of_several_languages_is_not_scored_with_a_guessed_wordnet(data, wordnet, tmp_path):
    path, vectors = data / "multilingual/es/es-dev.conllu.gz", tmp_path / "a.npz"
    random = np.random.default_rng(0)
    np.savez(
        vectors,
        **{str(n): random.normal(size=(len(s.forms), 4)) for n, s in enumerate(read_conllu(path))},
    )
    probe = Probe(Settings(objectives=("lex_depth",)), torch.eye(4), torch.ones(1, 4))
    spanish = str(data / "omw/spa/wn-data-spa.tab.gz")
    probe.origin = {"treebanks": ["en", "es"], "wordnets": {"es": spanish}}
    with pytest.raises(InputError, match="name the file's language with --treebank"):
        score_file(probe, path, vectors=vectors)
    named, given = (
        score_file(probe, path, vectors=vectors, **how).scores
        for how in ({"treebank": "es"}, {"wordnet": spanish})
    )
    assert named == given and "spearman" in named["lex_depth"]


@pytest.mark.parametrize(
    ("listed", "lemma", "upos", "is_known"),
    [
        ("كلب", "كَلْب", "NOUN", True),
        ("كَلْب", "كلب", "NOUN", True),
        ("כֶּלֶב", "כלב", "NOUN", True),
        ("соба\u0301ка", "Собака", "NOUN", True),
        ("kotikoira", "koti#koira", "NOUN", True),
        ("개", "개+가", "NOUN", True),
        ("사냥개", "사냥+개+를", "NOUN", True),
        ("공부하다", "공부+하+였+다", "VERB", True),
        ("c", "c++", "NOUN", False),
        ("c", "c#", "NOUN", False),
        ("côte", "côté", "NOUN", False),
        ("ano", "año", "NOUN", False),
        ("мои", "мой", "NOUN", False),
    ],
)
def test_only_optional_marks_are_passed_over(tmp_path, listed, lemma, upos, is_known):
    (tmp_path / "a.tab").write_text(f"02084071-{upos[0].lower()}\tlemma\t{listed}\n")
    assert OpenWordnet(tmp_path / "a.tab").has(lemma, upos) == is_known


def test_a_lemma_that_is_listed_with_its_marks_has_only_its_own_senses(wordnet, tmp_path):
    (tmp_path / "a.tab").write_text("02084071-n\tlemma\tعَلَم\n02121620-n\tlemma\tعِلْم\n")
    arabic = OpenWordnet(tmp_path / "a.tab")
    marked, bare = (arabic.look_up(lemma, "NOUN").ancestors for lemma in ("عَلَم", "علم"))
    assert ("dog.n.01" in marked, "cat.n.01" in marked) == (True, False)
    assert {"dog.n.01", "cat.n.01"} <= bare.keys()

"""No probe is trained on a sentence that it is scored on."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orthoray import InputError
from orthoray.api.running import open_job
from orthoray.corpus.treebank import load_treebank
from orthoray.embeddings.cache import Entry
from orthoray.plan.description import input_notes
from orthoray.plan.record import job_record
from tests.studies import SPLITS, sentences, write_study

A, B = ({s: sentences(10, 10 * n + k) for k, s in enumerate(SPLITS)} for n in range(2))
POOL = sentences(40, 99)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("held-out")
    return lambda treebanks, **keys: open_job(
        write_study(folder, treebanks, **keys), folder / "out"
    )


def words_of(dataset, *splits):
    return {sentence.forms for split in splits for sentence in dataset.sentences[split]}


def test_a_treebanks_own_dev_and_test_are_left_out_and_stay_whole(plan):
    state = plan({"a": A | {"train": A["test"][:3] + A["train"] + A["dev"][:2] + A["test"][:1]}})
    [dataset], [clean] = state.plan.datasets, plan({"a": A}).plan.datasets
    assert dataset.sentences == clean.sentences
    assert "6 training sentences are also in dev or test" in input_notes(state.plan)
    counts = job_record(state)["datasets"][0]["splits"]["train"]
    assert (counts["sentences"], counts["left_out"], counts["skipped_sentences"]) == (10, 6, 0)


def test_a_copy_in_another_case_or_cut_into_other_words_is_left_out_too(plan):
    def block(*words):
        rows = (f"{n + 1}\t{w}\t_\tX\t_\t_\t{n}\tdep\t_\t_\n" for n, w in enumerate(words))
        return "".join(rows) + "\n"

    train, test = block("we", "do", "n't", "know"), block("We", "don't", "know")
    state = plan({"a": A | {"train": [*A["train"], train], "test": [*A["test"], test]}})
    assert len(state.plan.datasets[0].sentences["train"]) == 10


def test_cached_vectors_are_those_of_the_whole_file(write_job, tmp_path):
    files = {split: str(tmp_path / f"{split}.conllu") for split in SPLITS}
    for split in SPLITS:
        (tmp_path / f"{split}.conllu").write_text("".join(A[split] + A["test"][:2]))
    [dataset] = open_job(write_job(tmp_path, treebank=files), tmp_path / "out").plan.datasets
    whole = [sentence.forms for sentence in load_treebank(files).splits["train"]]
    assert dataset.vectors["train"].folder == Entry(dataset.source, whole).folder
    assert (len(whole), len(dataset.sentences["train"])) == (12, 10)


def test_only_the_probes_that_are_scored_on_another_treebank_lose_its_sentences(plan):
    treebanks = {"a": A, "b": B | {"test": B["test"] + A["train"][:4]}}
    zero_shot = {"objectives": "dep_distance", "train_on": ["a"], "test_on": ["b"]}
    state = plan(treebanks, probes=[zero_shot, "dep_depth"])
    [distance, depth, _], [pair] = state.trials(), state.plan.pairs
    assert [len(trial.data.train_lengths) for trial in (distance, depth)] == [6, 10]
    assert pair == (distance, depth)
    assert job_record(state)["trials"][distance.name]["left_out"] == {"a": 4}
    assert "a: 4 training sentences are in the dev or test split of another" in input_notes(
        state.plan
    )
    assert depth.name == plan({"a": A}, probes="dep_depth").trials()[0].name


def test_all_seeds_of_a_probe_have_the_same_sentences(plan):
    treebanks = {"a": A, "b": {"test": B["test"] + A["train"][:4]}}
    entry = {"objectives": "dep_distance"}
    state = plan(treebanks, probes=[entry | {"seeds": 3}, entry | {"test_on": "all"}])
    assert [len(trial.data.train_lengths) for trial in state.trials()] == [6, 6, 6]


@pytest.mark.parametrize(
    ("treebanks", "keys", "message"),
    [
        ({"a": A | {"test": A["train"]}}, {}, "10 of its 10 training .* in the test split, on"),
        ({"a": A | {"dev": A["train"][:6]}}, {}, "6 of its 10 training .* in the dev split, on"),
        ({"a": A | {"dev": A["test"]}}, {}, "its dev split, .* holds 10 of the 10 sentences"),
        ({"a": A, "b": {"test": A["train"]}}, {"test_on": "all"}, r"s\.a: .* the test split of b"),
        ({"a": A, "b": {"test": A["dev"]}}, {"test_on": "all"}, "chosen, .* the test split of b"),
        ({"a": A, "b": B | {"dev": A["train"]}}, {"train_on": "all"}, "the dev split of b"),
        (
            {"a": A, "b": B | {"train": B["train"] + B["test"][:2]}},
            {"train_on": ["a"], "test_on": "all", "adapt": 11},
            "adapt: b has only 10 training sentences",
        ),
    ],
)
def test_a_split_that_is_mostly_another_is_refused(plan, treebanks, keys, message):
    with pytest.raises(InputError, match=message):
        plan(treebanks, **keys)


def test_folds_of_one_treebank_may_be_a_job(plan):
    assert len(plan({"a": A, "b": A | {"train": A["test"], "test": A["train"]}}).trials()) == 2


@settings(max_examples=15)
@given(
    st.lists(st.lists(st.sampled_from(POOL[:6]), max_size=3), min_size=9, max_size=9),
    st.sampled_from(["each", "all", "all_but_one"]),
)
def test_no_arrangement_trains_or_adapts_on_what_is_scored(plan, shared, train_on):
    parts = iter(
        POOL[4 + 4 * n : 8 + 4 * n][2 * (n == 0) :] + more for n, more in enumerate(shared)
    )
    treebanks = {name: {split: next(parts) for split in SPLITS} for name in "abc"}
    treebanks["a"]["train"] += A["train"]
    adapting = {} if train_on == "all" else {"adapt": 2}
    state = plan(treebanks, train_on=train_on, test_on="all", **adapting)
    for trial in state.trials():
        trained = set().union(*(words_of(member, "train") for member in trial.data.members))
        if trial.adaptation:
            target = trial.adaptation.target
            assert not (trained | words_of(target, "train")) & words_of(target, "test")
            continue
        scored = [words_of(member, "dev", "test") for member in trial.data.members]
        scored += [words_of(transfer.target, "test") for transfer in state.transfers(trial)]
        assert trained and not trained & set().union(*scored)

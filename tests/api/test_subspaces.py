import pytest
import torch

from orthoray import InputError, Probe, subspace_similarity
from orthoray.probes.settings import Settings


def probe(width=8, **origin):
    made = Probe(Settings(objectives=("depth",)), torch.eye(width, 3), torch.ones(1, 3))
    made.origin = {"model": "base", "revision": "a", "weights": "pretrained"} | origin
    return made


def test_a_fine_tuned_model_is_compared_on_request_and_the_result_says_so():
    base, tuned = probe(), probe(model="tuned", revision="b")
    with pytest.raises(InputError, match="pass other_model=True"):
        subspace_similarity(base, tuned)
    [row] = subspace_similarity(base, tuned, other_model=True).itertuples()
    assert (row.similarity, row.model_a, row.model_b, row.models_differ) == (
        1,
        "base",
        "tuned",
        True,
    )
    assert not subspace_similarity(base, probe(site="mlp"), other_model=True).models_differ.item()


def test_a_copy_of_a_model_is_the_same_model():
    copy = probe(model="copy", revision="b", model_digest="x")
    assert len(subspace_similarity(probe(model_digest="x"), copy)) == 1


@pytest.mark.parametrize("other", [probe(weights="random"), probe(width=9)])
def test_a_random_twin_or_another_width_is_always_refused(other):
    with pytest.raises(InputError, match="an angle means nothing"):
        subspace_similarity(probe(), other, other_model=True)

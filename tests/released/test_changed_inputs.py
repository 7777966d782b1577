"""A release's folder under a job that has changed in what the release's names left out."""

import shutil

import orthoray
from orthoray.api.running import open_job
from orthoray.plan.origins import update_origins

PAPER_TRIAL = "A-dep_distance-L01-s0-94d6bf619ed6"
"""What commit c3805dc names bert's first dep_distance trial in models.yaml, under `paper`."""
ARCHIVE = "format-2.tar.xz"


def plan_of(stored, name, *overrides):
    return open_job(stored / f"{name}.yaml", stored / name, overrides)


def to_train(state):
    return [trial for work in state.remaining() for trial in work.trials]


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_a_new_control_and_other_relations_are_scored_again(stored):
    edit(stored / "upos.py", "sentence.upos)", "sentence.upos, control=True)")
    left = to_train(plan_of(stored, "models"))
    assert [trial.settings.objectives for trial in left] == [("upos_label",)] * 3
    edit(stored / "en/test.conllu", "\tdet\t", "\tamod\t")
    left = {trial.settings.objectives for trial in to_train(plan_of(stored, "models"))}
    assert left == {("upos_label",), ("dep_distance",)}


def test_a_paper_cell_is_extended_under_its_released_names_while_its_scores_hold(stored):
    overrides = "probes=dep_distance", "solver=paper"
    donor = plan_of(stored, "models").trials()[0]
    trials = stored / "models/trials"
    shutil.copytree(trials / donor.name, trials / PAPER_TRIAL)
    assert len(to_train(plan_of(stored, "models", *overrides))) == 5
    edit(stored / "en/test.conllu", "\tdet\t", "\tamod\t")
    assert len(to_train(plan_of(stored, "models", *overrides))) == 6


def test_swapped_names_reach_a_released_probes_rotations(stored):
    state = plan_of(stored, "languages")
    [trial] = (own for own in state.trials() if own.settings.rotations)
    before = orthoray.Probe.load(state.folder.trial_folder(trial.name))
    edit(stored / "languages.yaml", "{en: en, es: es,", "{es: en, en: es,")
    edit(stored / "languages.yaml", "[[es, fr], [en]]", "[[en, fr], [es]]")
    update_origins(plan_of(stored, "languages"))
    after = orthoray.Probe.load(state.folder.trial_folder(trial.name))
    assert after.for_treebank("es").basis.equal(before.for_treebank("en").basis)
    assert not after.for_treebank("es").basis.equal(before.for_treebank("es").basis)
    assert (after.origin["orthoray"], after.curves) == (before.origin["orthoray"], before.curves)

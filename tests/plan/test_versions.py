from orthoray.plan.versions import CellGroup, kept_versions

A, B, C = "abc"


def unit(cells, *finished_by):
    return CellGroup(frozenset(cells), 2, lambda version: version in finished_by)


def test_a_cell_stays_only_if_the_older_version_alone_finished_it():
    assert kept_versions([unit([A], 1), unit([B], 1, 2), unit([C])]) == {A: 1}


def test_a_search_stays_or_goes_whole_and_takes_the_cells_that_it_shares():
    assert kept_versions([unit([A, B], 1), unit([B], 1)]) == {A: 1, B: 1}
    assert kept_versions([unit([A, B], 1), unit([B, C], 1), unit([C])]) == {}

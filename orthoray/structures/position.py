"""Word position: the index from 0, and the difference of two indices."""

from orthoray.structures.structure import Structure, position_gaps, positions

# Word order is this structure's gold, so it cannot be its baseline.
STRUCTURE = Structure("pos", positions, position_gaps, tree=None, baselines=())

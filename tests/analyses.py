"""Analyses of an output folder, with some of its tables rigged."""

from dataclasses import replace

from orthoray.output.folder import OutputFolder
from orthoray.report.contents import all_tables
from orthoray.results.analysis import Analysis
from orthoray.results.collecting import collect_scores


def analysis_of(found, /, **changes):
    """The analysis of some `Results`, with other values for fields of its `RunScores`."""
    return Analysis(replace(collect_scores(OutputFolder(found.folder)), **changes))


def tables_of(analysis):
    return {table.name: table for table in all_tables(analysis)}

"""The report's sections, in order. What is listed here is in the page, the files and MLflow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from orthoray.report.rendering.plotting import Plot
from orthoray.report.rendering.table import Table
from orthoray.report.sections import (
    best_layers,
    data,
    dimensions,
    edges,
    labels,
    languages,
    layers,
    leaders,
    learning_curves,
    measures,
    models,
    overlaps,
    phrases,
    searches,
    similarity,
    training,
    trees,
)
from orthoray.results.analysis import Analysis


@dataclass(frozen=True)
class _Tables:
    make: Callable[[Analysis], Iterator[Table]]
    needs_scores: bool = True


@dataclass(frozen=True)
class _Figures:
    make: Callable[[Analysis], Iterator[Plot]]


_FINDINGS = [
    languages.language_findings,
    leaders.leader_findings,
    layers.layer_findings,
    learning_curves.learning_curve_findings,
    searches.search_findings,
    overlaps.overlap_findings,
]
_SECTIONS = [
    _Tables(models.comparison_table),
    _Figures(models.comparison_figure),
    _Figures(models.relative_depth_figure),
    _Figures(models.training_steps_figure),
    _Tables(languages.language_tables),
    _Figures(languages.transfer_figures),
    _Figures(languages.adaptation_figures),
    _Tables(best_layers.best_layers_table),
    _Figures(layers.layers_figure),
    _Tables(layers.layer_tests_tables),
    _Figures(learning_curves.learning_curve_figure),
    _Tables(learning_curves.learning_curve_table),
    _Tables(trees.parsing_table),
    _Tables(partial(edges.edge_table, by="edge_length")),
    _Figures(partial(edges.edge_figure, by="edge_length")),
    _Tables(partial(edges.edge_table, by="relation")),
    _Figures(partial(edges.edge_figure, by="relation")),
    _Tables(phrases.phrase_tables),
    _Tables(models.paired_tests_table),
    _Tables(labels.label_tables),
    _Tables(dimensions.dimensions_table),
    _Figures(layers.dimensions_figure),
    _Tables(dimensions.sparsity_table),
    _Figures(dimensions.sparsity_figure),
    _Tables(searches.searches_table),
    _Tables(overlaps.overlap_tables),
    _Figures(overlaps.selection_figures),
    _Figures(similarity.similarity_by_layer_figure),
    _Figures(similarity.similarity_maps),
    _Tables(measures.norms_table),
    _Tables(measures.correlations_table),
    _Tables(measures.further_metrics_table),
    _Figures(dimensions.scaling_weights_figure),
    _Tables(training.sizes_table),
    _Figures(training.training_figure),
    _Tables(trees.example_tables),
    _Tables(data.data_table, needs_scores=False),
]


def all_findings(analysis: Analysis) -> Iterator[str]:
    for make in () if analysis.best.empty else _FINDINGS:
        yield from make(analysis)


def each_table(analysis: Analysis) -> Iterator[Table]:
    """Yield the tables that have any cells. None is made before it is asked for."""
    has_scores = analysis.run.finished > 0
    for position, section in enumerate(_SECTIONS):
        if isinstance(section, _Tables) and (has_scores or not section.needs_scores):
            for table in section.make(analysis):
                if not table.data.empty:
                    yield replace(table, position=position)


def all_tables(analysis: Analysis) -> list[Table]:
    return list(each_table(analysis))


def all_plots(analysis: Analysis) -> Iterator[Plot]:
    """Yield the figures one by one, since each takes megabytes until it is saved."""
    for position, section in enumerate(() if analysis.best.empty else _SECTIONS):
        if isinstance(section, _Figures):
            yield from (replace(plot, position=position) for plot in section.make(analysis))

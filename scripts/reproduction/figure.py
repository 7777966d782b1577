"""The layer curves, as in Figure 2 of both papers."""

from matplotlib.figure import Figure

from orthoray.job.presets import PAPER_OBJECTIVES
from orthoray.report.rendering.plotting import COLOURS
from scripts.reproduction.evidence import HERE, summary


def draw_layers() -> None:
    rows = summary("layers")
    figure = Figure(figsize=(9, 3.7), layout="constrained")
    labels = {"spearman": "Spearman's ρ", "dims": "Selected dimensions"}
    for panel, (metric, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for number, objective in enumerate(PAPER_OBJECTIVES):
            line = rows[(rows["metric"] == metric) & (rows["objective"] == objective)]
            structure, is_distance = divmod(number, 2)
            style = "os^D"[structure] + ("-" if is_distance else ":")
            fill = COLOURS[structure] if is_distance else "white"
            [drawn] = panel.plot(line["layer"], line["mean"], style, color=COLOURS[structure])
            drawn.set(label=objective, markersize=4, markerfacecolor=fill)
        panel.set(xlabel="Layer", ylabel=label, xticks=[1, 6, 12, 18, 24], ylim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92")
    figure.legend(handles=panel.get_lines(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(HERE / "layers.png", dpi=130)

"""A table as LaTeX."""

import re

from pylatexenc.latexencode import RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from orthoray.report.rendering.table import Cell, Table

_EXCEPTIONS = [
    (re.compile(r"λ_([SO])"), r"$\\lambda_\1$"),
    (re.compile(r"[\[*]"), r"{\g<0>}"),  # After a row's \\, these would be its options.
    (re.compile(r"\|"), r"\\textbar{}"),
    (re.compile(r"[\u0400-\u04ff]"), r"\g<0>"),  # The macros for Cyrillic need a package.
]
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[UnicodeToLatexConversionRule(RULE_REGEX, _EXCEPTIONS), "defaults"],
    unknown_char_warning=False,
)


def escape_latex(text: str) -> str:
    """Return text that LaTeX prints as it is written, on one line."""
    return str(_ENCODER.unicode_to_latex(" ".join(text.split())))


def latex_table(table: Table) -> str:
    body = []
    for heading, cells in table.grid.items():
        body.append(_line(escape_latex(heading), *map(_cell, cells)))
        if any(cell.note for cell in cells):
            notes = (rf"{{\scriptsize {escape_latex(cell.note)}}}" for cell in cells)
            body.append(_line("", *notes))
    lines = [
        r"% Needs \usepackage{booktabs}.",
        r"\begin{table*}\centering\small",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        r"\toprule",
        _line("", *map(escape_latex, table.columns)),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        rf"\caption{{{escape_latex(f'{table.title}. {table.caption}')}}}",
        rf"\label{{tab:{table.name}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _line(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell) -> str:
    text = escape_latex(cell.text)
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    return rf"\underline{{{text}}}" if cell.underlined else text

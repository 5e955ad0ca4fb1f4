"""The page that every report fills in: one HTML file that needs no network."""

import functools
import html
import os
from typing import Any

import jinja2

from seedbed.core.wording import number, share
from seedbed.report.drawing import inline_svg
from seedbed.tables.outputs import whole_file


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("seedbed.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(svg=inline_svg, number=number, share=share)
    return environment


class Report:
    """A page, which a notebook shows, and its matplotlib `figures` by name.

    The template extends page.html. Every value is escaped; `figures.name | svg` draws a figure.
    """

    def __init__(self, template: str, figures: dict[str, Any], **values: Any) -> None:
        self.figures = figures
        self.html = _templates().get_template(template).render(figures=figures, **values)

    def save(self, path: str | os.PathLike[str]) -> None:
        with whole_file(path) as file:
            file.write(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:80vh;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'

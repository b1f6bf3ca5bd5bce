"""The templates. Everything printed in them is escaped."""

import re
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape

from evalstack.core import wording
from evalstack.core.cases import as_text, excerpt
from evalstack.core.images import names_in
from evalstack.core.json_values.jsontext import without_surrogates
from evalstack.core.messages.writing import shown_content
from evalstack.formats import judge_text, run_text, screen_text, seal_text, tuning_text
from evalstack.reports import history
from evalstack.web import charts
from evalstack.web.guard import may_edit

STATIC = Path(__file__).parent / "static"
_STYLESHEETS = ("base", "results", "rating", "workbench")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evalstack.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {
        "wording": wording,
        "run_text": run_text,
        "screen_text": screen_text,
        "seal_text": seal_text,
        "judge_text": judge_text,
        "tuning_text": tuning_text,
        "charts": charts,
        "link": link,
        "parts": history.parts,
        "zip": zip,
        "may_edit": may_edit,
        "stylesheets": _STYLESHEETS,
        "standalone": False,
    }
    environment.filters |= {"text": as_text, "excerpt": excerpt, "image_names": names_in, "content": shown_content}
    environment.filters["with_code"] = with_code
    return environment


def link(path: str, **query: Any) -> str:
    """An address with a query, without the parts that are blank."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def with_code(sentence: str) -> Markup:
    """One of our sentences, with what it has in backticks set as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(sentence))))


def render(template: str, **context: Any) -> str:
    """A page or a part of one, from its template's name."""
    return without_surrogates(_environment().get_template(f"{template}.html").render(context))


def standalone(template: str, **context: Any) -> str:
    """One file, with its style within it and no link into the app."""
    style = "".join((STATIC / f"css/{sheet}.css").read_text(encoding="utf-8") for sheet in ("base", "results"))
    return render(template, standalone=True, style=Markup(style), **context)

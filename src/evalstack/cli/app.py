"""The commands in one application, and the exit code of each way in which they end."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from evalstack.cli.commands import (
    audit,
    calibrate,
    catalog,
    check,
    compare,
    erase,
    failures,
    generate,
    init,
    results,
    review,
    run,
    schedules,
    server,
    store,
    tune,
    ui,
)
from evalstack.cli.exit_codes import BAD_INPUT, INCOMPLETE
from evalstack.cli.terminal import fail
from evalstack.core.errors import EvalstackError, InvalidInput, Problem
from evalstack.core.release import VERSION

app = typer.Typer(
    help="Evaluate LLM features from a YAML spec, and audit every score.",
    epilog="Exit codes: 0 passed, 1 a gate failed, 2 bad spec, data or usage, 3 incomplete.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (  # in the order of --help
    run,
    check,
    init,
    generate,
    catalog,
    results,
    failures,
    audit,
    compare,
    calibrate,
    tune,
    review,
    schedules,
    store,
    erase,
    ui,
    server,
):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evalstack {VERSION}")
        raise typer.Exit


@app.callback()
def _before_any(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    from evalstack.specs.workspace import Workspace

    Workspace.around(Path.cwd()).load_env()


@cache
def command_tree() -> Any:
    """All commands with their options, as Typer builds them from the functions' signatures."""
    return typer.main.get_command(app)


def invoke(arguments: list[str]) -> int:
    """Run one command and return its exit code. Any failure is printed as a message, never as a traceback."""
    as_json = "--json" in arguments
    command = command_tree()
    try:
        with command.make_context("evalstack", arguments) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except InvalidInput as error:
        return fail(error.problems, BAD_INPUT, as_json)
    except EvalstackError as error:
        return fail([Problem("", str(error))], INCOMPLETE, as_json)
    except (KeyboardInterrupt, typer.Abort):
        return fail([Problem("", "Interrupted.")], INCOMPLETE, as_json)
    except Exception as error:
        return _unexpected(error, as_json)
    return 0


def _unexpected(error: Exception, as_json: bool) -> int:
    if hasattr(error, "format_message"):  # Typer's own: a mistake in the command line
        hint = f"See `{context.command_path} --help`." if (context := getattr(error, "ctx", None)) else ""
        message = error.format_message()
        return fail([Problem("", message, hint)], BAD_INPUT, as_json) if message else BAD_INPUT
    import traceback

    from evalstack.core.errors import describe
    from evalstack.core.secrecy.secrets import scrub

    if os.environ.get("EVALSTACK_DEBUG"):
        return fail([Problem("", scrub(traceback.format_exc()))], INCOMPLETE, as_json)
    fix = "This is a fault in evalstack; EVALSTACK_DEBUG=1 shows where."
    return fail([Problem("", scrub(describe(error)), fix)], INCOMPLETE, as_json)  # not 1, which means a failed gate

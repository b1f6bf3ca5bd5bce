"""A failure that a system hands back as data. Taken for an answer, it would pass every ban."""

from collections.abc import Collection, Mapping
from typing import Any

from evalstack.core.cases import Fields, as_text, as_typed, is_blank
from evalstack.core.messages.keys import Logged, first_text, plain_keys, snake_case
from evalstack.core.thoughts import without_thoughts

NAMES_OF_AN_ANSWER = frozenset({"answer", "output", "result", "response", "reply", "text", "completion", "generation"})
NAMES_OF_AN_ERROR = ("error", "errors", "err", "error_message", "error_msg", "err_msg", "errmsg", "exception")
_NAMES_OF_ONE_ERROR = frozenset(NAMES_OF_AN_ERROR) - {"errors"}  # a list of them may be a checker's answer
_ABOUT_A_FAILURE = frozenset(
    {"success", "ok", "is_error", "status", "status_code", "code", "error_code", "errcode", "type", "error_type"}
    | {"message", "msg", "detail", "details", "body", "traceback", "stack", "stack_trace"}
    | {"request_id", "trace_id", "timestamp", "retryable", "retry_after"}
)
_FLAGS_OF_AN_ERROR = (*NAMES_OF_AN_ERROR, "is_error")
_NAMES_OF_A_CODE = ("code", "error_code", "errcode")
_BROKE = ("error", "timeout", "timed_out")
_FAILED = (*_BROKE, "failed", "failure")  # which may also be a checker's verdict
_NO_ERROR = ("ok", "success", "", "none", "null", "nan", "n/a", "-", "false", "no", "0", "[]", "{}")


def reported_error(reply: Any, scored: Collection[str]) -> str | None:
    """What an object says went wrong, under any key but those that the spec has `scored` as fields."""
    said = plain_keys({key: reply[key] for key in reply if key not in scored}) if isinstance(reply, dict) else {}
    for key, value in said.items():
        if key in NAMES_OF_AN_ERROR and value is not True and value and not _says_all_is_well(value):
            return str(value) or repr(value)  # an exception may have no message
    for key, value in said.items():
        is_flagged = value is False if key in ("success", "ok") else value is True and key in _FLAGS_OF_AN_ERROR
        if is_flagged or _is_status(key, value, _FAILED) or _is_coded_failure(key, said):
            return first_text(said, "message", "msg", "detail", "body") or f"{key}: {as_text(value)}"
    return None


def error_in_columns(row: Fields, scored: Collection[str]) -> str | None:
    """The same for a row of data, in which `success: false` or `status: failed` is an outcome to be scored."""
    columns = {
        name: as_typed(value)
        for name, value in row.items()
        if (key := snake_case(name).replace(" ", "_")) in _FLAGS_OF_AN_ERROR or _is_status(key, value, _BROKE)
    }
    return reported_error({name.replace(" ", "_"): columns[name] for name in columns if name not in scored}, ())


def lone_error(result: Any, scored: Collection[str] = (), case: Fields | None = None) -> str | None:
    """What went wrong, where a mapping, or a list of one, holds an error and nothing that could be an answer."""
    if isinstance(result, list) and len(result) == 1:  # with a line's number, say, it is a checker's one finding
        return reported_error(result[0], scored) if _is_only_an_error(_filled(result[0])) else None
    if not isinstance(result, dict):
        return None
    if result.keys() == {"detail"} and "detail" not in scored:  # FastAPI's
        return as_text(result["detail"]) or None
    if not (error := reported_error(result, scored)):
        return None
    rest = {key: value for key, value in result.items() if key in scored or not _is_aside(key, value, case or {})}
    is_failure = _is_only_an_error(_filled(rest)) or _is_failed_response(result) or _has_blank_answer(result, scored)
    return error if is_failure else None


def has_no_answer(fields: Mapping[str, Any]) -> bool:
    """Whether a system gave neither an answer nor a call. Where it failed, its blank output would pass every ban."""
    output = fields["output"]
    is_empty = not without_thoughts(output).strip() if isinstance(output, str) else output in ([], {})
    return is_empty and not fields.get("tool_calls")


def _says_all_is_well(error: Any) -> bool:
    """Some services always fill in their error's message, as in `errmsg: ok`, and a table has to fill its cell."""
    return isinstance(error, str) and error.strip().lower() in _NO_ERROR


def _is_status(key: str, value: Any, words: Collection[str]) -> bool:
    """Whether it is a status that is one of some words, or HTTP's code for a failure."""
    if key not in ("status", "status_code") or not isinstance(value, str | int):
        return False
    return str(value).lower() in words or (isinstance(code := as_typed(value), int) and code >= 400)


def _is_coded_failure(key: str, said: Logged) -> bool:
    """As in `{"code": 500, "msg": "..."}`. Without a message, a `code` may be the answer."""
    is_coded = key in _NAMES_OF_A_CODE and isinstance(code := as_typed(said[key]), int) and 400 <= code < 600
    return is_coded and bool(first_text(said, "message", "msg"))


def _filled(result: Any) -> Logged:
    return {key: value for key, value in plain_keys(result).items() if value not in ("", [], {})}


def _is_aside(name: str, value: Any, case: Fields) -> bool:
    """What any call can give, answered or not: a measurement, an id, the model's name, or what it was asked."""
    key = snake_case(str(name))
    if key in _ABOUT_A_FAILURE or key in NAMES_OF_AN_ERROR or key in NAMES_OF_AN_ANSWER or isinstance(value, bool):
        return False
    is_measured = all(
        isinstance(each, int | float) for each in (value.values() if isinstance(value, dict) else [value])
    )
    return is_measured or key.rpartition("_")[2] in ("id", "model", "provider") or value in case.values()


def _is_only_an_error(said: Logged) -> bool:
    """`success: false` or `status: failed` alone may be a checker's answer, and `error: 0.2` a figure's margin."""
    if rest := said.keys() - _ABOUT_A_FAILURE:
        return rest <= _NAMES_OF_ONE_ERROR and not any(isinstance(said[key], float) for key in rest)
    is_explained = len(said) > 1
    if said.get("is_error") is True or (is_explained and said.get("success") is False):
        return True
    words = _FAILED if is_explained else _BROKE
    return any(_is_status(key, value, words) or _is_coded_failure(key, said) for key, value in said.items())


def _is_failed_response(result: dict[str, Any]) -> bool:
    """An HTTP response as a mapping, such as a Lambda's. All else in it describes the failure."""
    said = plain_keys(result)
    return bool(said.keys() & {"headers", "body"}) and any(_is_status(key, said[key], ()) for key in said)


def _has_blank_answer(result: dict[str, Any], scored: Collection[str]) -> bool:
    """Where the answer's own place is empty beside an error, nothing else in the mapping is the answer."""
    answers = [value for key, value in result.items() if key in scored or snake_case(str(key)) in NAMES_OF_AN_ANSWER]
    return bool(answers) and all(map(is_blank, answers))

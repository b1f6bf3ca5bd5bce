"""What the names in one spec refer to."""

from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from evalstack.core import limits
from evalstack.core.cases import excerpt
from evalstack.core.disk.files import read_text
from evalstack.core.errors import InvalidInput, suggest
from evalstack.models import catalog
from evalstack.models.model import Model, strictest_limits
from evalstack.specs.checker import AlreadyReported, Checker, Place
from evalstack.specs.workspace import Workspace


def path_from(folder: Path, relative: str) -> Path:
    """A path that a spec gives, relative to `folder`. Raises ValueError where the system cannot even look for it."""
    try:
        path = folder / Path(relative).expanduser()
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except RuntimeError:
        raise ValueError(f"`{excerpt(relative)}` starts with an unknown user's home. For your own, write ~/.") from None
    except (OSError, ValueError) as error:
        raise ValueError(f"`{excerpt(relative)}` is not a usable path: {getattr(error, 'strerror', error)}.") from None
    return path


class SpecNames:
    """Looks up the models, prompts and files that one spec names, in the spec and in its workspace."""

    def __init__(self, folder: Path, workspace: Workspace, checker: Checker) -> None:
        self.folder, self.workspace, self.checker = folder, workspace, checker
        self.judge_model: Model | str | None = None  # a name stands here once it has been reported as unknown
        self._models: dict[str, Model | None] = {}

    def declare_model(self, name: str, given: Any, place: Place) -> None:
        given = {"model": given} if isinstance(given, str) else given
        self._models[name] = None
        with self.checker.collecting(place):
            model = self.checker.validate(Model, given, place)
            self._models[name] = model and self._located(model)
        self._share_limits()

    def _share_limits(self) -> None:
        """Declarations of one model draw on one limiter, so the strictest limit that any sets holds from the start."""
        declared = {name: model for name, model in self._models.items() if model}
        for name, model in declared.items():
            twins = [other for other in declared.values() if other.service == model.service]
            if len(twins) > 1:
                self._models[name] = model.model_copy(update=strictest_limits(twins))

    def model(self, name: str | None) -> Model:
        if name is None:
            if self.judge_model is None:
                raise ValueError("This judge has no model. Set `judge_model` in the spec, or `model` here.")
            if isinstance(self.judge_model, str):
                raise AlreadyReported
            return self.judge_model
        shared = self.workspace.shared("models")
        if name not in self._models and name in shared:
            self._models[name] = None
            with self.checker.collecting():
                place, given = self.checker.read(shared[name])
                self.declare_model(name, given, place)
        if name not in self._models:
            return self._by_id(name, [*self._models, *shared])
        if (model := self._models[name]) is None:
            raise AlreadyReported
        return model

    def prompt_text(self, name: str) -> str:
        prompts = self.workspace.shared("prompts")
        if (file := prompts.get(name) or prompts.get(name.rpartition(".")[0])) is None:
            raise ValueError(f"There is no prompt `{name}` in registry/prompts. {suggest(name, prompts)}")
        try:
            return read_text(file, limits.SPEC_BYTES)
        except InvalidInput as error:
            raise ValueError(str(error)) from None

    def path(self, relative: str) -> Path:
        return path_from(self.folder, relative)

    @property
    def root(self) -> Path:
        return self.workspace.root

    def _by_id(self, name: str, declared: list[str]) -> Model:
        if "/" in name or name == "local" or catalog.entry(name) or self.path(name).is_dir():
            return self._located(Model(model=name))
        hint = suggest(name, declared) if get_close_matches(name, declared) else ""
        fix = hint or f"Declare it under `models`, or give an id with its provider, such as {catalog.SUGGESTED_MODEL}."
        raise ValueError(f"There is no model `{name}`. {fix}")

    def _located(self, model: Model) -> Model:
        folder, prefix = self.path(model.local_name), "local/" if model.is_local_judge else ""
        is_local = not model.api_base and (folder / "config.json").is_file()
        return model.model_copy(update={"model": f"{prefix}{folder.resolve()}"}) if is_local else model


def model_named(name: str, folder: Path, option: str = "--model") -> Model:
    """The model that a command's option names: one in the workspace's registry/models, or an id with its provider."""
    workspace, checker = Workspace.around(folder), Checker()
    workspace.load_env()
    try:
        model = SpecNames(folder, workspace, checker).model(name)
    except AlreadyReported:
        pass
    except ValueError as error:
        checker.add(option, str(error).replace("under `models`", f"in registry/models/{name}.yaml"))
    checker.finish()
    return model

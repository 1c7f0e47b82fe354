"""One wing for each repository, or for each folder outside git."""

import copy
import errno
import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path, PurePosixPath

import msgspec
from mempalace.config import normalize_wing_name, sanitize_name
from mempalace.project_config import PROJECT_CONFIG_FILENAMES
from msgspec.structs import replace

from ..errors import Failure
from ..hookspecs import hookimpl
from ..model import Header
from ..plugins import hooks
from ..settings import Settings
from ..support.atomic import digest
from ..support.decisions import DecisionFile, Versioned
from ..support.homes import Homes, homes_file
from ..support.locations import Places
from ..support.path_matching import canonical, matches
from ..transcripts.filters import masked_header
from .choices import Choices, choices_for


class Project(msgspec.Struct):
    # Stays the same when the project's id, folder or wing changes.
    key: str
    wing: str
    ids: list[str] = []
    folders: list[str] = []


class Projects(Versioned):
    projects: list[Project] = []


@hookimpl(trylast=True)
def choose_wing(header: Header, settings: Settings) -> str | None:
    # The longest pattern is the most particular one.
    fitting = [pattern for pattern in settings.wings if matches(header, pattern)]
    return settings.wings[max(fitting, key=len)].strip() if fitting else None


class Wings:
    def __init__(
        self,
        places: Places,
        settings: Settings,
        listed: Callable[[], Iterable[Header]],
        choices: DecisionFile[Choices] | None = None,
        homes: Homes | None = None,
        *,
        dry_run: bool = False,
    ) -> None:
        """`listed` gives every conversation in the stores. It is seldom needed."""
        self._settings = settings
        self._ids_in_use = cache(lambda: {header.project_id for header in listed()})
        self._registry = DecisionFile(places.wings, Projects, dry_run=dry_run)
        self._choices = choices or choices_for(places, dry_run=dry_run)
        self._homes = homes or homes_file(places).value
        self._known: dict[tuple[str, str], Project] = {}
        self.problems: list[str] = []

    def assign(self, headers: Iterable[Header]) -> None:
        """Give a wing to each project that has none. Of two with one name, the older keeps the plain one."""
        new: dict[tuple[str, str], Header] = {}
        for header in sorted(map(self._masked, headers), key=lambda header: (header.created, header.id)):
            if (place := (header.project_id, header.project_folder)) not in self._known:
                new.setdefault(place, header)
        if not new:
            return
        with self._registry.edit() as registry:
            self._mask_folders(registry.projects)
            for place, header in new.items():
                self._known[place] = self._register(registry.projects, header)
            for project in {self._known[place].key: self._known[place] for place in new}.values():
                project.wing = self._named_by_project(project) or project.wing

    def pin(self, session_ids: Iterable[str], wing: str) -> None:
        """An empty name gives them back to their projects' wings."""
        with self._choices.edit() as choices:
            pinned = choices.wings | dict.fromkeys(session_ids, wing)
            choices.wings = {session_id: name for session_id, name in pinned.items() if name}

    def project(self, header: Header) -> Project:
        self.assign([header])
        return self._known[header.project_id, self._masked(header).project_folder]

    def of(self, header: Header) -> str:
        return self._choices.value.wings.get(header.id) or self._chosen(header) or self.project(header).wing

    def for_folder(self, directory: str, project_id: str | None = None) -> str:
        """The wing that a conversation begun there would get. Nothing is recorded."""
        root = next(
            (str(f) for f in (Path(directory), *Path(directory).parents) if (f / ".git").exists()), ""
        )
        header = Header("", 0, 0, directory=directory, root=root, project_id=(root and project_id) or "")
        project = self._register(copy.deepcopy(self._registry.value.projects), self._masked(header))
        header.root = next((folder for folder in project.folders if root), "")
        return self._chosen(header) or self._named_by_project(project) or project.wing

    def config_files(self) -> list[Path]:
        return [file for project in self._known.values() for file in _config_files(project)]

    def _masked(self, header: Header) -> Header:
        """A token in a folder's name must not become the name of a wing."""
        return masked_header(replace(header, title=""), self._settings)

    def _mask_folders(self, projects: list[Project]) -> None:
        """Of projects that were registered before a rule masked part of their path."""
        for project in projects:
            folders = [self._masked(Header("", 0, 0, directory=f)).directory for f in project.folders]
            hidden = (
                part
                for f, now in zip(project.folders, folders, strict=True)
                for part in f.split("/")
                if part not in now
            )
            if any(_slug(part)[:40] in project.wing for part in hidden):
                project.wing = _free_name(folders[0], project.key, {other.wing for other in projects})
            project.folders = list(dict.fromkeys(folders))

    def _register(self, projects: list[Project], header: Header) -> Project:
        folders = {canonical(variant.project_folder) for variant in self._homes.variants(header)}
        return _register(projects, header, folders, self._ids_in_use)

    def _chosen(self, header: Header) -> str | None:
        choices = (
            hooks().choose_wing(header=h, settings=self._settings) for h in self._homes.variants(header)
        )
        wing = next(filter(None, choices), None)
        try:
            return wing and str(sanitize_name(wing, "its name"))
        except ValueError as error:
            raise Failure(f"A plugin chose the wing {wing!r}, but {error}. Mend or uninstall it.") from error

    def _named_by_project(self, project: Project) -> str | None:
        file = next((file for file in _config_files(project) if _is_file(file)), None)
        if file is None:
            return None
        import yaml

        try:
            content = yaml.load(file.read_bytes(), yaml.BaseLoader)
            wing = content.get("wing") if isinstance(content, dict) else None
            return str(sanitize_name(wing, "wing")) if wing else None
        except (OSError, ValueError, yaml.YAMLError) as error:
            if isinstance(error, OSError) and error.errno == errno.EPERM:
                return None  # macOS keeps a timer out of ~/Documents. A sync from a terminal reads it.
            problem = " ".join(str(error).split())
            self.problems.append(
                f"Cannot use {file}: {problem}. Until it is corrected the wing is {project.wing}."
            )
            return None


def _is_file(file: Path) -> bool:
    return file.is_absolute() and os.path.isfile(file)


def _config_files(project: Project) -> list[Path]:
    return [Path(folder, name) for folder in project.folders for name in PROJECT_CONFIG_FILENAMES]


def _register(
    projects: list[Project], header: Header, folders: set[str], ids_in_use: Callable[[], set[str]]
) -> Project:
    """A move keeps a project's id. `git init` or a new remote keeps its folder, and retires its old id.

    While that id is in use, the folder is another repository's too, as `/workspace` is in containers.
    `folders` are its folder in this home and in former ones.
    """
    folder = canonical(header.project_folder)
    project = next((p for p in projects if header.project_id in p.ids), None)
    at_folder = (p for p in projects if not folders.isdisjoint(p.folders))
    project = project or next(
        (p for p in at_folder if not (header.project_id and p.ids) or ids_in_use().isdisjoint(p.ids)), None
    )
    if project is None:
        key = digest(header.project_id or folder, length=12)
        project = Project(key, _free_name(folder, key, {p.wing for p in projects}))
        projects.append(project)
    if header.project_id and header.project_id not in project.ids:
        project.ids.append(header.project_id)
    if folder not in project.folders:
        project.folders.append(folder)
    return project


def _free_name(folder: str, key: str, taken: set[str]) -> str:
    path = PurePosixPath(folder)
    name = _slug(path.name) or "opencode"
    candidates = (name, f"{_slug(path.parent.name)}_{name}".strip("_"), f"{name}_{key[:6]}")
    return next((wing for wing in candidates if wing not in taken), candidates[-1])


def _slug(name: str) -> str:
    """MemPalace's rule, then whatever it takes for MemPalace to accept the result."""
    slug = re.sub(r"_*(?:(?:[^\w.']|\.{2,})_*)+", "_", normalize_wing_name(name))
    return slug[:60].strip("_.'")

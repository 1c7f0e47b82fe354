"""Which transcripts are the user's own history, also after our data folder has moved to another home."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ..model import origin_path, origin_store
from ..palace.choices import Choices, choices_for
from ..stores.locations import default_stores
from ..support.atomic import digest
from ..support.decisions import DecisionFile
from ..support.homes import Home, Homes, homes_file
from ..support.locations import Places
from ..support.path_matching import canonical, is_under
from .request import Request
from .scope import is_from
from .state import Exported

_DEFAULT_STORE = "/.local/share/opencode"
_DEFAULT_PALACES = (".config/mempalace/palace", ".mempalace/palace")
_DEMO = "/mempalace_source_opencode/demo/"


def update_homes(request: Request, origins: Collection[str], choices: DecisionFile[Choices]) -> Homes:
    """Records where this run's stores are, and takes over the choices made in former homes."""
    places, own = request.places, default_stores()[0]
    is_default_palace = places.palace == Places.of().palace
    with homes_file(places, dry_run=request.dry_run).edit() as homes:
        known = [home.store for home in homes.homes]
        homes.other_stores = sorted({*homes.other_stores, *request.scope.stores} - {own, *known})
        if own in request.scope.stores:
            here = Home(str(Path.home()), own, places.palace_key * is_default_palace)
            if own not in known or (here.palace_key and here not in homes.homes):
                homes.homes = [home for home in homes.homes if home.store != own] + [here]
        if not request.scope.sessions:
            has_stayed = not known and any(is_from(origin, [own]) for origin in origins)
            _sort_unrecorded(places, homes, origins, has_stayed=has_stayed)
    for home in homes.homes if is_default_palace else ():
        is_new = home.palace_key not in ("", places.palace_key, *choices.value.inherited_from)
        if is_new and home.store != own:
            _inherit(choices, places.choices.with_stem(home.palace_key))
    return homes


def _sort_unrecorded(places: Places, homes: Homes, origins: Collection[str], *, has_stayed: bool) -> None:
    """Once and for all, so that the next run does not take another of them for the user's own."""
    recorded = [default_stores()[0], *(home.store for home in homes.homes), *homes.other_stores]
    unrecorded = [o for o in origins if not o.endswith("#export") and not is_from(o, recorded)]
    outside = [
        o for o in unrecorded if not any(is_under(o, home.folder) for home in homes.homes if home.folder)
    ]
    former = [] if has_stayed else _unrecorded_home(places, outside)
    homes.homes += former
    others = {origin_store(o) for o in unrecorded if not is_from(o, [home.store for home in former])}
    homes.other_stores = sorted(others.union(homes.other_stores))


def _unrecorded_home(places: Places, origins: Iterable[str]) -> list[Home]:
    """Release 0.1.0 kept no record of homes. If the origins show exactly one, it was the user's."""
    folders = {canonical(origin_store(origin)).rpartition("/")[0] for origin in origins}
    stores = {folder for folder in folders if folder.endswith(_DEFAULT_STORE)}
    stores = stores or {folder for folder in folders if folder.endswith("/opencode")}
    homes = {store: store.removesuffix(_DEFAULT_STORE) for store in stores}
    # A backup or somebody else's store that lay inside the home.
    homes = {s: home for s, home in homes.items() if not any(is_under(s, homes[o]) for o in stores - {s})}
    if len(homes) != 1:
        return []
    ((store, folder),) = homes.items()
    keys = {file.stem for file in places.choices.parent.glob("*.json")}
    usual = {digest(os.path.normcase(f"{folder}/{palace}")) for palace in _DEFAULT_PALACES}
    keys = keys & usual or keys
    return [Home(folder if folder != store else "", store, keys.pop() if len(keys) == 1 else "")]


def _inherit(choices: DecisionFile[Choices], file: Path) -> None:
    former = DecisionFile(file, Choices).value
    with choices.edit() as ours:
        ours.wings = former.wings | ours.wings
        ours.deleted_drawers = sorted({*former.deleted_drawers, *ours.deleted_drawers})
        ours.imported = sorted({*former.imported, *ours.imported})
        ours.inherited_from = sorted({*former.inherited_from, *ours.inherited_from, file.stem})


def is_lost_export(origin: str, homes: Homes, *, was_filed: bool) -> bool:
    """An export file that has gone cannot be synced again, so its transcript stands in for it."""
    is_unrecorded = not is_from(origin, homes.other_stores)
    is_ours = origin.endswith("#export") and (was_filed or is_unrecorded) and _DEMO not in canonical(origin)
    return is_ours and not os.path.exists(origin_path(origin))


def note_imports(choices: DecisionFile[Choices], filed: Mapping[str, Exported]) -> None:
    imported = {key for key, entry in filed.items() if any(o.endswith("#export") for o in entry.origins)}
    if not imported.issubset(choices.value.imported):
        with choices.edit() as value:
            value.imported = sorted(imported.union(value.imported))


def note_named_stores(places: Places, exported: Mapping[str, Exported], filed: Collection[str]) -> None:
    """For a state of 0.1.0 in this home: any store but the default one was read because the user named it."""
    origins = {
        o for entry in exported.values() for o in entry.origins if not is_from(o, default_stores()[:1])
    }
    with homes_file(places).edit() as homes:
        homes.other_stores = sorted({*homes.other_stores, *(origin_store(origin) for origin in origins)})
    note_imports(choices_for(places), {key: entry for key, entry in exported.items() if key in filed})

"""`mempalace mine --source opencode`: the RFC 002 source adapter."""

import argparse
import sys
from collections.abc import Iterator
from typing import Any

from mempalace.sources import (
    AdapterClosedError,
    AdapterSchema,
    BaseSourceAdapter,
    DrawerRecord,
    FieldSpec,
    PalaceContext,
    RouteHint,
    SourceAdapterError,
    SourceNotFoundError,
    SourceRef,
    SourceSummary,
)

from . import __version__
from .errors import Exit, Failure, NoSource, UsageFailure
from .palace import metadata, private
from .palace.drawers import FORMAT
from .support.process import spare_the_collector
from .support.text import command_line, printable


class AdapterFailure(SourceAdapterError, SystemExit):  # type: ignore[misc]
    """The host prints a traceback for any error but a `SystemExit`, so ours are that too."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class SourceMissing(AdapterFailure, SourceNotFoundError):  # type: ignore[misc]
    pass


class _AlreadyWritten:
    """The host writes each record that we yield by itself, embedding it again. We yield them to be counted."""

    def upsert(self, **_: Any) -> None:
        pass


class OpenCodeAdapter(BaseSourceAdapter):  # type: ignore[misc]
    name = metadata.ADAPTER
    adapter_version = __version__
    # Not `supports_incremental`: it is, but the host refuses an adapter that says so.
    capabilities = frozenset({"supports_structured_metadata", "adapter_owns_routing"})
    supported_modes = frozenset({"chunked_content"})
    default_privacy_class = metadata.PRIVACY_CLASS
    declared_transformations = frozenset(
        {
            "utf8_replace_invalid",
            "strip_tool_chrome",
            "tool_result_omitted",
            "speaker_role_assignment",
            "synthesized_marker",
            "whitespace_trim",
            "opencode.mask_secrets",
        }
    )

    _closed = False

    def describe_schema(self) -> AdapterSchema:
        fields = {
            name: FieldSpec(type=kind, required=True, description=meaning, indexed=name == "session_id")
            for name, (kind, meaning) in metadata.SCHEMA.items()
        }
        return AdapterSchema(fields=fields, version=str(FORMAT))

    def source_summary(self, *, source: SourceRef) -> SourceSummary:
        from .stores.catalog import headers_in
        from .sync.scope import passes_filters, scope_of_path

        self._refuse_if_closed()
        try:
            scope = scope_of_path(source.local_path)
        except NoSource as error:
            raise SourceNotFoundError(str(error)) from error
        count = sum(passes_filters(header, scope) for header in headers_in(scope.stores))
        return SourceSummary(f"OpenCode conversations in {', '.join(scope.stores)}", count)

    def ingest(self, *, source: SourceRef, palace: PalaceContext) -> Iterator[DrawerRecord]:
        self._refuse_if_closed()
        return self._ingest(source, palace)

    def close(self) -> None:
        self._closed = True

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise AdapterClosedError("the opencode adapter has been closed")

    def _ingest(self, source: SourceRef, palace: PalaceContext) -> Iterator[DrawerRecord]:
        collection, palace.drawer_collection = palace.drawer_collection, _AlreadyWritten()
        try:
            yield from _mine(source, palace.palace_path, dry_run=private.is_dry_run_collection(collection))
        except (Failure, OSError) as error:
            _tell(f"mempalace: {error}")
            code = error.exit_code if isinstance(error, Failure) else Exit.FAILED
            raise (SourceMissing if isinstance(error, NoSource) else AdapterFailure)(
                str(error), int(code)
            ) from error
        except KeyboardInterrupt:
            raise SystemExit(Exit.INTERRUPTED.value) from None
        finally:
            palace.drawer_collection = collection


class _PartlyDone(Failure):
    exit_code = Exit.PARTLY_DONE


def _mine(source: SourceRef, palace: str, *, dry_run: bool) -> Iterator[DrawerRecord]:
    from msgspec.structs import replace

    from .settings import checked_wing, load_settings
    from .support.locations import Places
    from .support.progress import ProgressBar
    from .sync import daemon
    from .sync.request import Request
    from .sync.scope import scope_of_path
    from .sync.start import Sync
    from .sync.summary import summary

    path = source.local_path
    handed_over = daemon.request_at(path or "")
    request = handed_over
    if request is None:
        spare_the_collector()
        subagents = _check_options(path, palace, dry_run)
        scope = replace(scope_of_path(path), include_subagents=subagents)
        wing = checked_wing(source.options.get("wing"))
        request = Request(Places.of(palace), load_settings(), scope, wing=wing, dry_run=dry_run)
    with ProgressBar() as bar:
        sync = Sync(request, progress=bar.show, in_host=True)
        try:
            for rows in sync.batches():
                for _, text, fields in rows:
                    hint = RouteHint(fields["wing"], fields["room"], fields["hall"])
                    yield DrawerRecord(text, fields["source_file"], fields["chunk_index"], fields, hint)
        finally:
            if handed_over and path:
                daemon.leave_report(path, sync.report)
    for line in summary(sync.report):
        print(printable(f"  {line}"))
    if sync.report.errors:
        raise _PartlyDone("\n".join(sync.report.errors))


def _check_options(path: str | None, palace: str, dry_run: bool) -> bool:
    """Refuses the options that the host accepts and never passes on. True for `--include-subagents`."""
    given = private.daemon_job() or _command_line()
    subagents = bool(given.get("include_subagents"))
    lost = {"--wing": given.get("wing"), "--limit": int(given.get("limit") or 0)}
    if words := [word for option, value in lost.items() if value for word in (option, str(value))]:
        flags = ["--dry-run"] * dry_run + ["--include-subagents"] * subagents
        command = command_line(
            ["mempalace-opencode", "sync", path or "~", *words, *flags, "--palace", palace]
        )
        raise UsageFailure(f"`mine --source` does not pass on {' or '.join(words[::2])}. Run: {command}")
    return subagents


def _command_line() -> dict[str, Any]:
    if "mine" not in sys.argv:
        return {}
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    for option in ("--wing", "--limit"):
        parser.add_argument(option)
    parser.add_argument("--include-subagents", action="store_true")
    return vars(parser.parse_known_args(sys.argv[sys.argv.index("mine") + 1 :])[0])


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr)

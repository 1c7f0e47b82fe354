"""Imports MemPalace's back ends in about half the time, by leaving out two things that Chroma does on the way."""

import sys
import threading
from importlib import import_module
from types import ModuleType
from typing import Any

# Brings in gRPC and Protocol Buffers, to send traces that a palace never sends.
_EXPORTER = "opentelemetry.exporter.otlp.proto.grpc.trace_exporter"
_lock = threading.Lock()


def import_back_ends() -> None:
    with _lock:
        if "chromadb" in sys.modules:
            return
        overrides: Any = import_module("overrides.overrides")
        stand_in = ModuleType(_EXPORTER)
        vars(stand_in)["OTLPSpanExporter"] = lambda **options: import_module(_EXPORTER).OTLPSpanExporter(
            **options
        )
        check, overrides._overrides = overrides._overrides, _mark_as_override
        sys.modules.setdefault(_EXPORTER, stand_in)
        try:
            import_module("mempalace.backends")
            import_module("chromadb.api.rust")
        finally:
            overrides._overrides = check
            if sys.modules[_EXPORTER] is stand_in:
                del sys.modules[_EXPORTER]


def _mark_as_override(method: Any, *_: object) -> Any:
    """Without checking its signature, for which each of Chroma's methods would disassemble its module."""
    method.__override__ = True
    return method

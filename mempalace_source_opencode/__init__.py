"""Puts OpenCode conversations into MemPalace."""

import os

__version__ = "0.2.0"

# ONNX Runtime otherwise reports to its maker over the network. It reads this when first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

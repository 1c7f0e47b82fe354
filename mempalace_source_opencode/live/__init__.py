"""Capture and recall while OpenCode runs: plugin.js talks to a `relay`, and every relay to one `worker`."""

"""The one pipeline that every entry point runs; `run.Sync` drives it."""

"""The process that keeps the models warm, files turns and serves tools."""

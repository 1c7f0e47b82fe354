"""Finding and reading OpenCode's data. Knows nothing of MemPalace."""

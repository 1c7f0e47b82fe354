"""Every use of a private MemPalace name. tests/test_host_contract.py holds the release to each."""


def is_dry_run_collection(collection: object) -> bool:
    """`mempalace mine --dry-run` passes no flag, only this stand-in."""
    from mempalace.cli import _DryRunCollectionProxy

    return isinstance(collection, _DryRunCollectionProxy)


def embed_documents(texts: list[str], sources: list[str]) -> list[list[float]]:
    """The vectors that the palace would compute itself. Some models also read the source's name."""
    from mempalace.backends.embedding_wrapper import _embed_texts

    vectors: list[list[float]] = _embed_texts(texts, metadatas=[{"source_file": name} for name in sources])
    return vectors

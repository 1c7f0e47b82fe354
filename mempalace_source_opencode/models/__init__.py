"""The embedder and the reranker: download, 8-bit rewrite and run."""

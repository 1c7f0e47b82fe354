"""Fetches the models from Hugging Face, and checks each file."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..errors import Failure
from ..support.atomic import lock


class Source(NamedTuple):
    repository: str
    revision: str
    checksums: dict[str, str]
    subfolder: str

    @property
    def home(self) -> Path:
        """Holds the download, and whatever is made from it."""
        return Path.home() / ".cache" / "chroma" / "onnx_models" / self.repository.split("/")[1]

    @property
    def folder(self) -> Path:
        return self.home / self.subfolder

    def fetch(self, names: Iterable[str] = ()) -> Path:
        """The folder of the named files, or of all, after downloading what it lacks."""
        for name in names or self.checksums:
            target = self.folder / Path(name).name
            if not target.exists():
                try:
                    with lock(self.home / "download.lock"):
                        if not target.exists():
                            self._download(name, target)
                except OSError as error:
                    raise Failure(f"Cannot keep {self.repository} in {self.home}: {error}") from error
        return self.folder

    def _download(self, name: str, target: Path) -> None:
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.home) as scratch:
            try:
                # Without a network this fails at once, where the download would keep trying.
                get_hf_file_metadata(hf_hub_url(self.repository, name, revision=self.revision))
                # It draws a progress bar on a terminal.
                file = hf_hub_download(self.repository, name, revision=self.revision, local_dir=scratch)
            except Exception as error:
                raise Failure(
                    f"Cannot download {name} of {self.repository} from Hugging Face ({type(error).__name__}). "
                    f"Check the network or set HF_ENDPOINT to a mirror, or put the file at {target} yourself."
                ) from error
            with open(file, "rb") as content:
                if hashlib.file_digest(content, "sha256").hexdigest() != self.checksums[name]:
                    raise Failure(
                        f"The download of {name} has the wrong checksum. Try again, or another HF_ENDPOINT."
                    )
            os.replace(file, target)


# MemPalace's default model, in the folder where Chroma looks for it. With all six files in place, Chroma skips
# its own download, from a bucket that closed networks cannot reach.
EMBEDDER = Source(
    "Xenova/all-MiniLM-L6-v2",
    "751bff37182d3f1213fa05d7196b954e230abad9",
    {
        "config.json": "7135149f7cffa1a573466c6e4d8423ed73b62fd2332c575bf738a0d033f70df7",
        "special_tokens_map.json": "b6d346be366a7d1d48332dbc9fdf3bf8960b5d879522b7799ddba59e76237ee3",
        "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
        "tokenizer_config.json": "9261e7d79b44c8195c1cada2b453e55b00aeb81e907a6664974b4d7776172ab3",
        "vocab.txt": "07eced375cec144d27c900241f3e339478dec958f92fddbc551f295c992038a3",
        "onnx/model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
    },
    "onnx",
)
# It has the embedder's architecture and vocabulary.
RERANKER = Source(
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    {"model.safetensors": "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae"},
    "original",
)

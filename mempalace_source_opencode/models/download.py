"""MemPalace's default model, in the folder where Chroma looks for it."""

import hashlib
import os
import tempfile
from pathlib import Path

from ..errors import Failure
from ..support.atomic import lock

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
# With all six in place, Chroma skips its own download, from a bucket that closed networks cannot reach.
_SHA256 = {
    "config.json": "7135149f7cffa1a573466c6e4d8423ed73b62fd2332c575bf738a0d033f70df7",
    "special_tokens_map.json": "b6d346be366a7d1d48332dbc9fdf3bf8960b5d879522b7799ddba59e76237ee3",
    "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    "tokenizer_config.json": "9261e7d79b44c8195c1cada2b453e55b00aeb81e907a6664974b4d7776172ab3",
    "vocab.txt": "07eced375cec144d27c900241f3e339478dec958f92fddbc551f295c992038a3",
    "onnx/model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
}


def model_folder() -> Path:
    return Path.home() / ".cache" / "chroma" / "onnx_models" / "all-MiniLM-L6-v2" / "onnx"


def fetch_model(*, tokenizer_only: bool = False) -> Path:
    """The model's folder, after downloading what it lacks."""
    folder = model_folder()
    for name in ["tokenizer.json"] if tokenizer_only else _SHA256:
        target = folder / Path(name).name
        if not target.exists():
            with lock(folder.parent / "download.lock"):
                if not target.exists():
                    _download(name, target)
    return folder


def _download(name: str, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent.parent) as scratch:
        try:
            # It draws a progress bar on a terminal.
            file = hf_hub_download(_REPOSITORY, name, revision=_REVISION, local_dir=scratch)
        except Exception as error:
            raise Failure(
                f"Cannot download {name} of {_REPOSITORY} from Hugging Face ({type(error).__name__}). Check "
                f"the network or set HF_ENDPOINT to a mirror, or put the file at {target} yourself."
            ) from error
        with open(file, "rb") as content:
            if hashlib.file_digest(content, "sha256").hexdigest() != _SHA256[name]:
                raise Failure(
                    f"The download of {name} has the wrong checksum. Try again, or another HF_ENDPOINT."
                )
        os.replace(file, target)

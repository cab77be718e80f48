"""Texts as vectors of their meaning, from a sentence encoder in ONNX (Reimers and Gurevych, 2019).

Only `open_encoder` reaches a model hub. A saved model finds its encoder on disk, or says how to get it there.
"""

import hashlib
import json
import threading
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np

from covey.jit.threads import thread_count

MAX_TOKENS = 256
"""The rest of a text is not read."""
BATCH_TOKENS = 1024
REMEMBERED_VALUES = 20_000_000
"""A fit reads its sample several times."""
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"


@dataclass(frozen=True)
class SentenceEncoder:
    """Which encoder a model was fitted with. The encoder itself stays where it is."""

    name: str
    """On the hub, or a folder's path."""
    revision: str | None
    """The hub's commit. None for a folder."""
    network_file: str
    digest: str
    """Of the network and the tokenizer."""
    uses_first_token: bool = False
    """Otherwise a text's vector is the mean of its tokens' vectors."""

    def embed(self, texts: list[str]) -> np.ndarray:
        """A vector of length 1 for each text."""
        _require_extra()
        network = _find(self.name, self.revision, self.network_file, may_download=False)
        tokenizer = _find(self.name, self.revision, _TOKENIZER, may_download=False)
        if network is None or tokenizer is None:
            raise ValueError(
                f"The model needs the sentence encoder {self.name!r}, which is not on this machine. "
                "Give its name on the hub, or its folder, with `use_encoder`."
            )
        self._check(_digest(network, tokenizer), self.name)
        return _network(network, tokenizer, self.uses_first_token, self.digest).embed(texts)

    def moved_to(self, name: str) -> Self:
        """The same encoder from another place, or downloaded again."""
        found = open_encoder(name, self.revision if name == self.name else None)
        self._check(found.digest, name)
        return replace(self, name=found.name, revision=found.revision, network_file=found.network_file)

    def _check(self, digest: str, name: str) -> None:
        if digest != self.digest:
            raise ValueError(f"The sentence encoder {name!r} is not the one that the model was fitted with.")


def open_encoder(name: str, revision: str | None = None) -> SentenceEncoder:
    """The encoder in a folder or, if there is no such folder, on the hub. That one is downloaded unless it has been."""
    _require_extra()
    is_folder = Path(name).expanduser().is_dir()
    name = str(Path(name).expanduser().resolve()) if is_folder else name
    revision = None if is_folder else revision or "main"
    tokenizer = _find(name, revision, _TOKENIZER)
    if tokenizer is None:
        reason = (
            f"has no {_TOKENIZER}" if is_folder else "is no folder, and the hub does not have it or is out of reach"
        )
        raise ValueError(f"The sentence encoder {name!r} {reason}.")
    revision = None if is_folder else tokenizer.parent.name
    found = next(((file, path) for file in _NETWORKS if (path := _find(name, revision, file))), None)
    if found is None:
        raise ValueError(f"The sentence encoder {name!r} has no {' or '.join(_NETWORKS)}; give a model in ONNX form.")
    pooling = _find(name, revision, _POOLING)
    uses_first_token = bool(pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
    return SentenceEncoder(name, revision, found[0], _digest(found[1], tokenizer), uses_first_token)


def _require_extra() -> None:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise ImportError("Grouping texts by their meaning needs more packages: pip install 'covey[text]'")


def _find(name: str, revision: str | None, file: str, may_download: bool = True) -> Path | None:
    if revision is None:
        return path if (path := Path(name, file)).is_file() else None
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError

    try:
        return Path(hf_hub_download(name, file, revision=revision, local_files_only=not may_download))
    except (OSError, EntryNotFoundError, HFValidationError):
        return None


def _digest(*paths: Path) -> str:
    return hashlib.sha256(b"".join(_file_digest(path, path.stat().st_mtime_ns) for path in paths)).hexdigest()


@lru_cache(maxsize=4)
def _file_digest(path: Path, changed_at: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


class _Network:
    def __init__(self, network: Path, tokenizer: Path, uses_first_token: bool) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count(None)
        options.log_severity_level = 4  # Its errors are raised too.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.uses_first_token = uses_first_token
        self.known: dict[bytes, np.ndarray] = {}
        self.lock = threading.Lock()
        try:
            self.session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
            draft = Tokenizer.from_file(tokenizer)
            draft.padding = None
            draft.truncation = Truncation(max_length=MAX_TOKENS)
            self.tokenizer = draft.compile()
            self.width = self._run(np.array([self.tokenizer.encode("text").ids])).shape[1]
        except Exception as error:  # The runtime's errors have no base class of their own.
            cause = str(error).partition("\n")[0]
            raise ValueError(f"The files in {tokenizer.parent} are no sentence encoder that runs: {cause}") from error

    def embed(self, texts: list[str]) -> np.ndarray:
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
        with self.lock:  # The session has threads of its own.
            if len(self.known) * self.width > REMEMBERED_VALUES:
                self.known.clear()
            self._learn({key: text for key, text in zip(keys, texts, strict=True) if key not in self.known})
            return np.array([self.known[key] for key in keys], np.float32).reshape(-1, self.width)

    def _learn(self, texts: dict[bytes, str]) -> None:
        """A batch has texts of one length, so that no time goes on padding."""
        tokens = dict(zip(texts, (each.ids for each in self.tokenizer.encode_batch(list(texts.values()))), strict=True))
        for length, group in groupby(
            sorted(tokens, key=lambda key: (len(tokens[key]), key)), lambda key: len(tokens[key])
        ):
            keys = list(group)
            size = BATCH_TOKENS // max(length, 1)
            for start in range(0, len(keys), size):
                batch = keys[start : start + size]
                self.known.update(zip(batch, self._run(np.array([tokens[key] for key in batch])), strict=True))

    def _run(self, tokens: np.ndarray) -> np.ndarray:
        tokens = tokens.astype(np.int64)
        inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
        outputs = [each.name for each in self.session.get_outputs()]
        output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        (vectors,) = self.session.run([output], {each.name: inputs[each.name] for each in self.session.get_inputs()})
        if vectors.ndim == 3:
            vectors = vectors[:, 0] if self.uses_first_token else vectors.mean(axis=1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@lru_cache(maxsize=1)
def _network(network: Path, tokenizer: Path, uses_first_token: bool, digest: str) -> _Network:
    return _Network(network, tokenizer, uses_first_token)

"""These tests run the real all-MiniLM-L6-v2 if it is on this machine. They never download it."""

from importlib.util import find_spec

import pytest

NAME = "Xenova/all-MiniLM-L6-v2"


def _is_at_hand():
    if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        return False
    from huggingface_hub import try_to_load_from_cache

    return all(isinstance(try_to_load_from_cache(NAME, file), str) for file in ("tokenizer.json", "onnx/model.onnx"))


def pytest_collect_file():
    """`pytest tests/meanings` then collects nothing, and so fails."""
    if not _is_at_hand():
        pytest.skip(f"these tests need the text extra, and: hf download {NAME} tokenizer.json onnx/model.onnx")


@pytest.fixture
def hub_name():
    return NAME


@pytest.fixture(autouse=True)
def hub_requests(monkeypatch):
    """The files for which covey would have asked the hub. It gets them from the cache."""
    import huggingface_hub

    download = huggingface_hub.hf_hub_download
    requests = []

    def from_cache(name, file, *, revision, local_files_only):
        requests.extend([] if local_files_only else [file])
        return download(name, file, revision=revision, local_files_only=True)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", from_cache)
    return requests

import shutil
from types import SimpleNamespace

import pytest
from infini import rt
from infini.llm import Model
from support.checkpoints import edit_json, save_llama, save_tokenizer


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A checkpoint that no test changes."""
    folder = tmp_path_factory.mktemp("small")
    reference = save_llama(folder)
    edit_json(folder / "config.json", eos_token_id=[])
    return SimpleNamespace(folder=folder, reference=reference, tokenizer=save_tokenizer(folder))


@pytest.fixture
def folder(small, tmp_path):
    """A copy of it to change."""
    return shutil.copytree(small.folder, tmp_path / "my модель")


@pytest.fixture
def load(device):
    """Loads on the device under test, in f32 unless told otherwise."""

    def load(folder, tp=1, dtype="float32"):
        if device != "cpu" and rt.device_count(device) < tp:
            pytest.skip(f"needs {tp} devices")
        return Model.load(folder, device, tp, dtype)

    return load

"""One real server for all the tests that do not end it, as starting one takes seconds."""

import os

import pytest
from editor import Editor
from samples import lay_out


@pytest.fixture(scope="session")
def shared_editor(tmp_path_factory):
    environment = {**os.environ, "TORCHSYNC_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
    with Editor(env=environment) as editor:
        yield editor


@pytest.fixture
def editor(shared_editor):
    shared_editor.log.clear()
    shared_editor.diagnostics.clear()
    yield shared_editor
    for uri in shared_editor.versions:
        shared_editor.close(uri)
    shared_editor.versions.clear()
    shared_editor.settle()


@pytest.fixture
def project(tmp_path):
    """It lays out files, and gives their paths."""

    def make(**files):
        lay_out(tmp_path, {f"{name}.py": text for name, text in files.items()})
        return [tmp_path / f"{name}.py" for name in files]

    return make

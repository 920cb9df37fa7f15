"""A hub model's files, from an empty cache. The hub is a stand-in on this machine."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants
from support.hub import COMMIT, MODEL, FakeHub

from toolgauge.engines import checkpoint
from toolgauge.engines.chat_template import load_template
from toolgauge.errors import EngineError, InputError

TOOL_TEMPLATE = "additional_chat_templates/tool_use.jinja"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    running = FakeHub({"config.json": b"{}", "chat_template.jinja": b"plain", "model.safetensors": b"weights"})
    monkeypatch.setattr(constants, "ENDPOINT", running.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", running.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_TOKEN", "not-a-token")  # so that a developer's own is not sent
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries
    yield running
    running.stop()


def find(revision=COMMIT, name=MODEL):
    return checkpoint.find("model.name", name, revision, Path("cache"))


def forget_the_listing():
    """Make the cache one that another program filled. It moves, since the client remembers a listing by its path."""
    (trees,) = Path("hub").glob("*/trees")
    shutil.rmtree(trees)
    constants.HF_HUB_CACHE = str(Path("hub").rename("other").absolute())


@pytest.mark.parametrize("revision", [COMMIT, "main", None])
def test_the_hub_is_asked_once_what_it_has_and_never_for_a_file_that_it_lacks(hub, revision):
    model = find(revision)
    assert model.revision == COMMIT
    assert load_template(model, None).with_tools == "plain"
    assert model.read_json("generation_config.json") == {}
    assert sum("/tree/" in path for path in hub.requests) == 1
    assert {Path(path).name for path in hub.requests if "/resolve/" in path} == {"config.json", "chat_template.jinja"}


def test_an_optional_file_that_exists_is_fetched(hub):
    hub.files[TOOL_TEMPLATE] = b"with tools"
    assert load_template(find(), None).with_tools == "with tools"


@pytest.mark.parametrize("revision", [COMMIT, None])
@pytest.mark.parametrize("has_listing", [True, False])
def test_a_finished_download_works_offline(hub, revision, has_listing):
    find(revision).download()
    if not has_listing:
        forget_the_listing()
    hub.stop()
    model = find(revision)
    assert load_template(model, None).with_tools == "plain"
    assert (model.download() / "model.safetensors").read_bytes() == b"weights"


@pytest.mark.parametrize("revision", [COMMIT, None])
def test_a_hub_that_is_down_is_quoted(hub, revision):
    hub.failure = 503, {"X-Error-Message": "Closed for repairs"}
    with pytest.raises(EngineError, match="HTTP 503: Closed for repairs"):
        load_template(find(revision), None)
    hub.stop()
    with pytest.raises(EngineError, match="Connection refused"):
        load_template(find(revision), None)


def test_an_unknown_name_gets_the_hubs_own_answer(hub):
    with pytest.raises(EngineError, match=r"HTTP 404: Not Found.*Check the name"):
        find(None, "some/typo")
    hub.failure = 404, {"X-Error-Code": "RepoNotFound", "X-Error-Message": "Repository not found"}
    with pytest.raises(InputError, match="HTTP 404: Repository not found"):
        find(None, "some/typo")


def test_a_repository_without_a_checkpoint_is_refused(hub):
    hub.files = {"model.gguf": b"GGUF"}
    with pytest.raises(InputError, match=r"holds no config\.json"):
        find(None)


def test_a_download_that_was_cut_off_is_never_used_and_the_next_run_finishes_it(hub):
    hub.cut_off = {"model.safetensors"}
    with pytest.raises(EngineError, match="peer closed connection"):
        find().download()
    hub.failure = 503, {}
    with pytest.raises(EngineError, match="HTTP 503"):
        find().download()
    hub.cut_off, hub.failure = set(), None
    assert (find().download() / "model.safetensors").read_bytes() == b"weights"


def test_a_template_that_was_cut_off_is_not_taken_for_absent_beside_whole_weights(hub):
    hub.files[TOOL_TEMPLATE] = b"with tools"
    find().download()
    hub.cut_off = {TOOL_TEMPLATE}
    with pytest.raises(EngineError, match="peer closed connection"):
        load_template(find(), None)
    hub.stop()
    with pytest.raises(EngineError, match="Connection refused"):
        load_template(find(), None)


def test_without_a_listing_an_unfinished_download_shows_nothing_to_be_absent(hub):
    find(None)
    forget_the_listing()
    hub.stop()
    with pytest.raises(EngineError, match="is unfinished"):
        load_template(find(), None)


@pytest.mark.parametrize("offered", [["a.safetensors", "pytorch_model.bin"], ["pytorch_model.bin"]])
def test_pickled_weights_are_fetched_only_in_the_absence_of_safetensors(hub, offered):
    hub.files = {"config.json": b"{}"} | {name: name.encode() for name in offered}
    assert {file.name for file in find().download().iterdir()} == {"config.json", offered[0]}

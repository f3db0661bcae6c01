"""The real Hub client, talking to a Hub that lives in memory."""

import hashlib
import json

import huggingface_hub
import pytest
import torch
from huggingface_hub import constants
from huggingface_hub.utils import _http, httpx
from safetensors.torch import load_file

from mlxscore import hub
from mlxscore.checkpoints import convert, resolve, resolve_tokenizer
from mlxscore.errors import MlxscoreError
from mlxscore.items import read_items
from tests.items.files import item

FIRST, SECOND = "a" * 40, "b" * 40
TOKEN = "hf_not_a_real_token"


class FakeHub:
    def __init__(self, files):
        self.files, self.commit = files, FIRST
        self.gated, self.outage = False, None
        self.requests = []
        self.throttled = ()  # the ends of the paths that answer 429

    def __call__(self, request):
        self.requests.append(request)
        path = request.url.path
        if self.outage:
            raise self.outage
        if path.endswith(self.throttled):
            return httpx.Response(429)
        if "owner/model" not in path:
            return httpx.Response(404, headers={"X-Error-Code": "RepoNotFound"})
        if "/revision/absent" in path:
            return httpx.Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        if "/tree/" in path:
            return httpx.Response(200, json=[self.entry(name) for name in self.files])
        if path.startswith("/api/"):
            return httpx.Response(200, json={"id": "owner/model", "sha": self.commit})
        if self.gated:
            return httpx.Response(403, headers={"X-Error-Code": "GatedRepo"})
        name = path.partition("/resolve/")[2].partition("/")[2]
        headers = {"X-Repo-Commit": self.commit, "ETag": self.entry(name)["oid"]}
        return httpx.Response(200, headers=headers, content=self.files[name])

    def entry(self, name):
        oid = hashlib.sha1(self.files[name]).hexdigest()
        return {"type": "file", "path": name, "size": len(self.files[name]), "oid": oid}


@pytest.fixture
def server(tiny, tmp_path, monkeypatch):
    files = {path.name: path.read_bytes() for path in tiny().iterdir()}
    server = FakeHub(files | {"pytorch_model.bin": b"1", "onnx/config.json": b"2", "run.py": b"3"})
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    huggingface_hub.set_client_factory(lambda: httpx.Client(transport=httpx.MockTransport(server)))
    yield server
    huggingface_hub.set_client_factory(_http.default_client_factory)


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_only_what_is_needed_is_downloaded(server, tiny):
    assert names(resolve_tokenizer("owner/model")) == names(tiny()) - {"model.safetensors"}
    assert names(resolve("owner/model").folder) == names(tiny())


def test_a_pickle_is_downloaded_where_nothing_else_holds_the_weights(server, tiny, tmp_path):
    torch.save(load_file(tiny() / "model.safetensors"), tmp_path / "pickle")
    server.files["pytorch_model.bin"] = (tmp_path / "pickle").read_bytes()
    del server.files["model.safetensors"]
    assert [file.name for file in resolve("owner/model").files] == ["pytorch_model.bin"]


def test_a_branch_is_followed_and_a_cached_commit_needs_no_request(server):
    assert resolve("owner/model").revision == FIRST
    server.commit = SECOND
    assert resolve("owner/model").revision == SECOND
    server.requests.clear()
    assert resolve("owner/model", FIRST).revision == FIRST
    assert resolve(f"owner/model@{FIRST}").revision == FIRST
    assert server.requests == []


@pytest.mark.parametrize("outage", [httpx.ConnectError("down"), httpx.ConnectTimeout("silent")])
def test_without_a_network_the_cache_serves_after_one_short_try(server, outage):
    folder = hub.snapshot("owner/model", "model", None, ["config.json"])
    server.outage, server.requests = outage, []
    assert hub.snapshot("owner/model", "model", None, ["config.json"]) == folder
    assert [request.extensions["timeout"]["connect"] for request in server.requests] == [2]
    with pytest.raises(MlxscoreError, match=r"not in the cache.*cannot be reached"):
        resolve("owner/model")


@pytest.fixture
def dataset(server, monkeypatch):
    """Three files, of which another program has cached the first."""
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the client waits between retries
    server.files = {f"data/{n}.jsonl": json.dumps(item(n)).encode() for n in range(3)}
    huggingface_hub.hf_hub_download("owner/model", "data/0.jsonl", repo_type="dataset")
    return server


def count_items(path):
    return read_items(f"hf://datasets/owner/model{path}").frame.height


@pytest.mark.parametrize("path", ["/data", f"@{FIRST}/data/*.jsonl"])
@pytest.mark.parametrize("throttled", ["2.jsonl", f"/tree/{FIRST}"])
def test_part_of_a_data_set_is_never_taken_for_the_whole(dataset, path, throttled):
    dataset.throttled = throttled
    with pytest.raises(MlxscoreError, match=r"HTTP 429|only some of the files"):
        count_items(path)
    dataset.throttled = ()
    assert count_items(path) == 3
    dataset.outage = httpx.ConnectError("down")
    assert count_items(path) == 3


def test_without_a_listing_the_cache_serves_only_a_file_by_its_name(dataset):
    dataset.outage = httpx.ConnectError("down")
    assert count_items("/data/0.jsonl") == 1
    with pytest.raises(MlxscoreError, match="only some of the files"):
        count_items("/data")


def test_a_glob_downloads_all_that_it_matches_on_disk(dataset):
    dataset.files["data/deep/3.jsonl"] = json.dumps(item(3)).encode()
    assert count_items("/data/**/*.jsonl") == 4


def test_part_of_a_model_is_never_taken_for_the_whole(server, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    huggingface_hub.hf_hub_download("owner/model", "config.json")
    server.throttled = "tokenizer_config.json"
    with pytest.raises(MlxscoreError, match="HTTP 429"):
        resolve_tokenizer("owner/model")


def test_each_refusal_gives_cause_and_mend(server):
    with pytest.raises(MlxscoreError, match=r"neither a local path nor a model.*spelling"):
        resolve("owner/typo")
    with pytest.raises(MlxscoreError, match="neither a local path"):
        resolve("my model")
    with pytest.raises(MlxscoreError, match="has no revision absent"):
        resolve("owner/model@absent")
    server.gated = True
    with pytest.raises(MlxscoreError, match=r"is gated.*huggingface\.co/owner/model.*local folder"):
        resolve_tokenizer("owner/model")


def test_the_access_token_is_sent_but_never_stored(server, tmp_path):
    convert("owner/model", tmp_path / "converted")
    assert server.requests[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert FIRST in (tmp_path / "converted" / "mlxscore.json").read_text()
    stored = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in path.read_bytes() for path in stored)

"""The real Hub client, talking to a Hub that lives in memory."""

import hashlib

import huggingface_hub
import pytest
import torch
from huggingface_hub import constants
from huggingface_hub.utils import _http, httpx
from safetensors.torch import load_file

from mlxscore import hub
from mlxscore.checkpoints import convert, resolve, resolve_tokenizer
from mlxscore.errors import MlxscoreError

FIRST, SECOND = "a" * 40, "b" * 40
TOKEN = "hf_not_a_real_token"


class FakeHub:
    def __init__(self, files):
        self.files, self.commit = files, FIRST
        self.gated, self.outage = False, None
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        path = request.url.path
        if self.outage:
            raise self.outage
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
        name = path.split("/", 5)[5]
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

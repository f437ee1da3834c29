"""The Vision API, against a mock server that the tests run on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import noise_picture
from PIL import Image

from memeutils import UserError
from memeutils.augment import images
from memeutils.data import Dataset, Meme
from memeutils.preprocess import Pipeline, google, ocr, stages
from memeutils.preprocess.google import WebDetection, entities_in, similar_in
from memeutils.settings import resolve

KEY = "dummy-key-123"


ANSWER = {
    "webDetection": {
        "webEntities": [{"description": "Cat", "score": 1}, {"entityId": "/m/1"}, {"description": "Stock photography"}],
        "bestGuessLabels": [{"label": "sleepy cat"}, {"label": "second guess"}],
        "visuallySimilarImages": [
            {"url": "https://pictures.example/held-out"},
            {},
            {"url": "https://pictures.example/new"},
        ],
    }
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        requests = json.loads(body)["requests"]
        self.server.calls.append(
            {"images": len(requests), "bytes": len(body), "key": self.headers["x-goog-api-key"], "path": self.path}
        )
        step = self.server.script.pop(0) if self.server.script else [ANSWER] * len(requests)
        if isinstance(step, int):
            self.reply(step, json.dumps({"error": {"code": step, "message": f"API key {KEY} says no"}}).encode())
        else:
            self.reply(200, json.dumps({"responses": step}).encode())


@pytest.fixture
def server(monkeypatch, empty_cache):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.script = [], []
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        monkeypatch.setenv("GOOGLE_API_KEY", KEY)
        monkeypatch.setenv("MEMEUTILS_VISION_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server
        server.shutdown()


def crops(count):
    return [(f"{n}.png", Image.new("RGB", (8, 8), (n, 0, 0))) for n in range(count)]


def test_it_says_the_cost_sends_batches_of_16_and_pays_once(server, capsys):
    WebDetection().fetch(crops(20) * 2)
    assert "20 paid" in capsys.readouterr().err
    WebDetection().fetch(crops(21))
    assert [call["images"] for call in server.calls] == [16, 4, 1]
    assert server.calls[0]["key"] == KEY and server.calls[0]["path"].startswith("/v1/images:annotate")
    answer = WebDetection().answer(*crops(1)[0])
    assert entities_in(answer) == ["Cat", "sleepy cat"] and len(similar_in(answer)) == 2 and len(server.calls) == 3


@pytest.mark.slow
def test_large_pictures_stay_under_the_body_limit(server):
    rng = np.random.default_rng(0)
    WebDetection().fetch([("big", Image.fromarray(rng.integers(0, 255, (1500, 1500, 3), np.uint8))) for _ in range(5)])
    assert len(server.calls) > 1 and all(call["bytes"] < 10_000_000 for call in server.calls)


def test_one_images_error_is_named_and_only_it_is_asked_again(server):
    error = {"error": {"code": 13, "message": "Internal error."}}
    server.script = [[{}, error, ANSWER | error]]
    with pytest.raises(UserError, match=r"for 1.png \(Internal error.\)\. The other"):
        WebDetection().fetch(crops(3))
    WebDetection().fetch(crops(3))
    assert [call["images"] for call in server.calls] == [3, 1]
    assert entities_in(WebDetection().answer(*crops(1)[0])) == []


@pytest.mark.slow
def test_quota_replies_are_waited_out_but_not_for_ever(server, monkeypatch):
    server.script = [429, 503]
    WebDetection().fetch(crops(1))
    assert len(server.calls) == 3
    monkeypatch.setattr(google, "MAX_WAIT", 0.3)
    server.script = [429] * 50
    with pytest.raises(UserError, match="quota"):
        WebDetection().fetch(crops(2))


@pytest.mark.parametrize("status", [400, 403])
def test_a_bad_key_is_reported_at_once_and_never_shown(server, status):
    server.script = [status]
    with pytest.raises(UserError, match="Check the key") as caught:
        WebDetection().fetch(crops(1))
    assert KEY not in str(caught.value) and caught.value.__context__ is None and len(server.calls) == 1


@pytest.mark.slow
def test_the_pipeline_and_similar_images_share_their_answers(server, tmp_path, monkeypatch):
    train, test = (Meme(str(n), noise_picture(tmp_path / f"{n}.png", n), "", ("yes",)) for n in range(2))
    web = {"held-out": test.image.read_bytes(), "new": noise_picture(tmp_path / "web.png", 5).read_bytes()}
    monkeypatch.setattr(images, "download", lambda url: web[url.rpartition("/")[2]])
    pipeline = Pipeline(
        resolve("quick", {"entities": "google", "similar": "google", "demographics": "off", "ocr": "rapidocr"})
    )
    prepared = pipeline.prepare_all([train, test])
    assert prepared["0"].entities == (("Cat", "sleepy cat"),) and [call["images"] for call in server.calls] == [2]
    data = Dataset("toy", {"train": (train,), "val": (), "test": (test,)}, ("no", "yes"), True, "", tmp_path)
    found, _ = images.SimilarPictures(data, prepared, pipeline)(train)
    assert found.image.read_bytes() == web["new"]
    assert [call["images"] for call in server.calls] == [2, 1]  # the one more is for the new picture's own entities


@pytest.mark.slow
def test_a_picture_that_a_stage_or_google_fails_on_is_left_out_by_name(server, tmp_path, monkeypatch, capsys):
    memes = [Meme(str(n), noise_picture(tmp_path / f"{n}.png", n, (64, 48 + n)), "") for n in range(3)]
    find_patches = stages.find_patches
    monkeypatch.setattr(stages, "find_patches", lambda x, mask: 1 / 0 if x.shape[1] == 187 else find_patches(x, mask))
    server.script = [[{"error": {"code": 3, "message": "Bad image data."}}, ANSWER]]
    pipeline = Pipeline(resolve("quick", {"entities": "google", "demographics": "off", "allow_missing": True}))
    assert list(pipeline.prepare_all(memes)) == ["2"] and [call["images"] for call in server.calls] == [2]
    error = capsys.readouterr().err
    assert "0.png cannot be preprocessed" in error and "refuses 1.png (Bad image data.)" in error


@pytest.mark.slow
def test_another_precision_finds_other_boxes_and_still_pays_nothing(server, tmp_path, monkeypatch):
    def find(self, pixels, canvas):
        right = 90 + 5 * self.bfloat16
        return [[[10, 10], [right, 10], [right, 30], [10, 30]]]

    monkeypatch.setattr(ocr, "_easyocr_ready", lambda *_: True)
    monkeypatch.setattr(ocr.EasyOcr, "find", find)
    meme, found = Meme("0", noise_picture(tmp_path / "0.png", 0), "a cat"), []
    for precision in ("bfloat16", "float32"):
        values = {"entities": "google", "demographics": "off", "ocr": "easyocr", "precision": precision}
        found.append(Pipeline(resolve("quick", values)).prepare_all([meme])["0"])
    assert found[0].lines != found[1].lines and len(server.calls) == 1
    assert found[0].entities == found[1].entities == (("Cat", "sleepy cat"),)

import base64
import http.client
import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest

import netloupe
from netloupe.explorer.server import MOST_BYTES


def answer(response):
    content = response.raise_for_status().content
    return json.loads(content[4 : 4 + int.from_bytes(content[:4], "little")])


def test_twenty_clients_each_get_the_answers_to_their_own_pictures(serve, image_run, shapes):
    address, paths = serve("explore", str(image_run.path)), sorted(shapes.glob("test/*/*"))[:20]

    def upload(path):
        file = base64.b64encode(path.read_bytes()).decode()
        return answer(client.post("api/upload", json={"file": file}))

    def look(named):
        assert answer(client.post("api/maps", json=named | {"layer": "conv1"}))["values"]
        return answer(client.post("api/input", json=named))["answer"]["probabilities"]

    with (
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
        ThreadPoolExecutor(20) as pool,
    ):
        found = list(pool.map(look, list(pool.map(upload, paths)) * 3))
    expected = [pytest.approx(r["probabilities"], abs=1e-5) for r in image_run.predict(paths)]
    assert found == expected * 3


def test_too_large_a_request_is_refused_before_it_is_read(serve, image_run):
    address = urlsplit(serve("explore", str(image_run.path)))
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=20)
    connection.request("POST", "/api/upload", headers={"Content-Length": str(MOST_BYTES + 1)})
    assert connection.getresponse().status == 413
    connection.close()


def test_no_text_in_a_request_names_a_file(job):
    run, data = job
    page, file = run.explore(), next(data.rglob("*.*")) if data.is_dir() else data
    try:
        found = page.request("input", {"text": str(file)})
    except netloupe.UserError as error:
        found = {"text": str(file) if "point" in str(error) or "strokes" in str(error) else ""}
    assert found.get("text") == str(file) or found == page.request("input")


def test_nothing_contacts_the_network(shapes, tmp_path, monkeypatch):
    def refuse(*arguments):
        pytest.fail(f"tried to reach {arguments}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    run = netloupe.train("classify", shapes, out=tmp_path / "run", epochs=1, size=4, quiet=True)
    assert netloupe.load(run.path).evaluate(shapes)["n"] == 30
    assert "https://" not in run.explore().view("maps").html()
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    run.export(tmp_path / "model.onnx")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"

import base64
import gzip
import json
import re
import shutil

import httpx
import pytest
import torch
from samples import write_shapes
from sklearn.metrics import confusion_matrix

import netloupe
from netloupe.data.folders import read_class_folders


def head(content):
    return json.loads(content[4 : 4 + int.from_bytes(content[:4], "little")])


def contents(explorer):
    """A saved page's text, with its answers unpacked."""
    page = explorer.html()
    answers = json.loads(re.search('id="answers">(.*?)</script>', page)[1])["contents"]
    return page + str([head(gzip.decompress(base64.b64decode(answer))) for answer in answers])


def test_confusions_and_mistakes_are_the_models(image_run, shapes, tmp_path):
    shutil.copytree(shapes / "test", tmp_path / "data")
    (tmp_path / "data/bar/3.png").rename(tmp_path / "data/post/mislabelled.png")
    examples = read_class_folders(tmp_path / "data", {".png"}, "images")
    guesses = [result["prediction"] for result in image_run.predict(e.input for e in examples)]
    expected = confusion_matrix([example.target for example in examples], guesses)
    found = image_run.explore(data=tmp_path / "data").request("mistakes")
    labels = image_run.job.task.labels
    assert all(expected[labels.index(a), labels.index(b)] == n for a, b, n in found["confusions"])
    assert sum(n for *_, n in found["confusions"]) == 30
    assert found["worst"][0]["source"] == "data/post/mislabelled.png"


@pytest.mark.usefixtures("coarse_surface")
def test_a_page_holds_examples_only_when_the_data_is_named(tag_run, bookings):
    served = tag_run.explore()
    sentence = max((e["text"] for e in served.request("about")["sessions"][0]["offers"]), key=len)
    assert sentence not in contents(served)
    assert sentence in contents(tag_run.explore(data=bookings))
    assert str(bookings.parent) not in contents(tag_run.explore(data=bookings))


@pytest.mark.parametrize("change", ["moved", "edited"])
def test_a_run_without_its_data_still_explores(tmp_path, change):
    data = write_shapes(tmp_path / "data", 6)
    run = netloupe.train("classify", data, out=tmp_path / "run", epochs=1, size=4, quiet=True)
    assert run.explore().request("mistakes")["n"] == run.scores["n"]
    shutil.rmtree(data)
    if change == "edited":
        write_shapes(data, 6, seed=9)
    explorer = netloupe.explore(tmp_path / "run")
    assert "moved or changed" in explorer.request("mistakes")["note"]
    assert explorer.request("input")["generated"]


def test_a_module_that_cannot_run_is_told_with_the_shapes():
    with pytest.raises(netloupe.UserError, match=r"\(1, 2, 8, 8\)"):
        netloupe.explore(torch.nn.Conv2d(3, 4, 3), torch.zeros(1, 2, 8, 8))


def test_the_server_answers_only_its_own_page_and_reads_no_named_file(serve, image_run, shapes):
    address, picture = serve("explore", str(image_run.path)), shapes / "test/post/0.png"
    assert address.startswith("http://127.0.0.1:")
    with httpx.Client(base_url=address, trust_env=False) as client:
        upload = {"file": base64.b64encode(picture.read_bytes()).decode()}
        named = head(client.post("api/upload", json=upload).content)
        assert head(client.post("api/input", json=named).content)["answer"]["prediction"] == "post"
        assert client.get("", headers={"Host": "other.example"}).status_code == 400
        assert client.post("api/about", json={}, headers={"Origin": "null"}).status_code == 403
        assert client.get("static/..%2Fserver.js").status_code == 404
        assert client.post("api/upload", json={"file": str(picture)}).status_code == 400
        first = client.post("api/input", json={}).content
        assert client.post("api/input", json={"text": str(picture)}).content == first
        for wrong in ({"session": 7}, {"session": []}, {"example": -1}, {"example": "x"}, 3):
            assert client.post("api/input", json=wrong).status_code == 400
        for wrong in (
            {},
            {"layer": "x"},
            *({"layer": "conv1", "unit": u} for u in ([0], [0, 99, 0], "a")),
        ):
            assert client.post("api/arithmetic", json=wrong).status_code == 400


def test_a_saved_page_of_a_picture_run_holds_no_picture_of_its_data(image_run, shapes):
    assert "train/bar" not in contents(image_run.explore())
    assert "test/bar/0.png" in contents(image_run.explore(data=shapes / "test"))


def test_one_view_alone_holds_only_what_it_needs():
    alone = netloupe.explore().view("pooling").html()
    assert len(alone) < 1e6  # the chart library alone is more
    assert '"architectures"' not in re.search('id="answers">(.*?)</script>', alone)[1]

import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pytest

import rsmdask
from tests.gallery.conftest import png
from tests.service.conftest import TOKEN, serving


def files(*images):
    return [("image", (f"{at}.png", png(image))) for at, image in enumerate(images)]


@pytest.mark.parametrize("palm", ["zoe", "a/b/../c//", "%2F ?#+é左", "/"])
def test_from_enrolment_to_removal(client, served, palms, log, palm):
    path = quote(palm, safe="")
    done = client.post(
        f"/palms/{path}", files=files(*palms[50, :2]), data={"metadata": '{"person": "Zoë"}'}
    )
    assert (done.status_code, done.json()["samples"]) == (201, 2)
    (listed,) = served.list_palms(palm)
    assert client.get(f"/palms/{path}").json() == listed.as_json()
    assert client.post(f"/palms/{path}", files=files(palms[50, 0])).status_code == 200

    found = client.post("/identify", files=files(palms[50, 4])).json()
    assert (found["palm"], found["person"], len(found["candidates"])) == (palm, "Zoë", 5)
    verified = client.post(f"/verify/{path}", files=files(palms[50, 4])).json()
    assert verified["accepted"] and verified["score"] == found["candidates"][0]["score"]
    assert not client.post(f"/verify/{path}", files=files(palms[0, 4])).json()["accepted"]

    assert client.delete(f"/palms/{path}").json() == {"samples": 2}
    assert client.post("/identify", files=files(palms[50, 4])).json()["palm"] is None
    assert client.delete(f"/palms/{path}").status_code == 404
    assert client.post(f"/verify/{path}", files=files(palms[50, 4])).status_code == 404
    text = log.read_text()
    assert all(f"{event} {palm!r}" in text for event in ("enrolled", "accepted", "removed"))
    assert TOKEN not in text and "PNG" not in text


def test_looking_after_a_palm(client, served, palms):
    client.post("/palms/a/b", files=files(*palms[50, :2]))
    refused = client.post("/palms/a/b", files=files(palms[51, 0]))
    assert refused.status_code == 422 and "force=true" in refused.json()["error"]
    client.post("/palms/a/b?force=true", files=files(palms[51, 0]))
    assert client.patch("/palms/a/b", json={"id": "zoe"}).status_code == 204
    assert client.patch("/palms/zoe", json={"metadata": {"age": 30}}).status_code == 204
    for body in ({}, {"id": "0001"}, {"id": "x", "metadata": {}}, {"name": "x"}):
        assert client.patch("/palms/zoe", json=body).status_code == 422
    wrong = client.get("/palms/zoe").json()["samples"][2]["id"]
    assert client.delete(f"/palms/zoe?sample={wrong}").status_code == 422
    assert client.delete(f"/samples/{wrong}?palm=zoe").status_code == 200
    assert client.delete(f"/samples/{wrong}?palm=zoe").status_code == 404
    (zoe,) = served.list_palms("zoe")
    assert (zoe.metadata, len(zoe.samples)) == ({"age": 30}, 2)
    assert client.post("/verify/0001?also=zoe", files=files(palms[50, 4])).json()["accepted"]


def test_it_sees_other_processes_changes_even_between_pages(client, served, palms):
    served.enroll(palms[50, 0], "0")
    assert client.post("/identify", files=files(palms[50, 4])).json()["palm"] == "0"
    assert client.get("/health").json() == {"palms": 41, "samples": 121}
    pages = [client.get("/palms?limit=15").json()]
    served.remove("0")
    while pages[-1]["next"]:
        pages.append(client.get("/palms", params={"limit": 13, "after": pages[-1]["next"]}).json())
    assert [palm for page in pages for palm in page["palms"]] == ["0", *served.palms]
    assert [page["total"] for page in pages] == [41, 40, 40]
    assert client.post("/identify", files=files(palms[50, 4])).json()["palm"] is None


def test_concurrent_requests_get_the_librarys_answers(client, served, palms):
    asked = [([*palms[palm, 3 : 4 + palm % 3]], 1 + palm % 2) for palm in range(25, 57)]
    asked += [([palms[0, 0] * 0], 1), ([palms[0, 0] * 0, palms[1, 4]], 1)]

    def ask(question):
        return client.post(f"/identify?top={question[1]}", files=files(*question[0])).json()

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, asked))
    for (images, top), answer in zip(asked, answers, strict=True):
        (expected,) = served.search(images, top, together=True).records()
        assert len(answer.pop("images")) == len(images)
        assert answer == expected | {"probe": f"{expected['image']}.png"}


def test_every_route_needs_the_token(client, palms):
    description = client.get("/openapi.json").json()
    assert description["security"] == [{"bearer": []}]
    routes = [(verb, path) for path, verbs in description["paths"].items() for verb in verbs]
    assert len(routes) == 10
    for verb, path in [*routes, ("get", "/openapi.json"), ("get", "/nothing"), ("post", "/")]:
        for given in ("", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", b"Bearer \xff"):
            url = re.sub("{.*}", "0001", path)
            reply = client.request(verb, url, headers={"Authorization": given})
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert client.get("/palms/0001").status_code == 200
    assert client.get("/docs").status_code == 404


def test_real_photos_are_cut_as_the_commands_cut_them(real_data, tmp_path):
    with zipfile.ZipFile(real_data / "polyu-ms-nir-hands-20.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
        archive.extractall(tmp_path / "hands", names[:48:4])
        photo = archive.read(names[1])
    dataset = rsmdask.ingest(tmp_path / "hands", tmp_path / "data.zarr", roi=True)
    gallery = rsmdask.Gallery.create(tmp_path / "g", dataset)
    with serving(gallery.path, tmp_path / "log") as client:
        found = client.post("/identify", files={"image": photo}).json()
        wall = client.post("/identify", files=files(np.full((480, 640), 99, np.uint8))).json()
    assert found["palm"] == gallery.palms[0]
    assert found["candidates"] == gallery.search(photo).records()[0]["candidates"]
    assert wall["palm"] is None and wall["failure"].startswith("no ROI")

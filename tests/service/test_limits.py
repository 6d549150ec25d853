import asyncio
import datetime
import io
import ipaddress
import shutil
import ssl
import threading

import httpx
import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from PIL import Image

from rsmdask import Gallery, InputError
from rsmdask.service import create_app, guard, serve
from rsmdask.service.serving import checked_address
from tests.gallery.conftest import png
from tests.service.conftest import TOKEN, serving

MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a.png"\r\n\r\n'


def test_bad_uploads_are_refused_with_their_cause(client, served, palms):
    good, before = png(palms[50, 0]), served.store.manifest()
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    for request, status, cause in [
        ({}, 415, "no image"),
        ({"content": good}, 415, "multipart/form-data"),
        ({"files": {"photo": good}}, 422, "field 'photo'"),
        ({"files": {"image": good}, "data": {"fpir": "0.1"}}, 422, "options go in the URL"),
        ({"files": {"image": (None, "a.png")}}, 422, "is text"),
        ({"files": {"image": b""}}, 422, "empty"),
        ({"files": {"image": ("a.txt", b"hello")}}, 422, "a.txt is unreadable"),
        ({"files": [("image", good), ("image", good[:-99])]}, 422, "truncated"),
        ({"files": {"image": huge.getvalue()}}, 422, "over 64 megapixels"),
        ({"files": [("image", good)] * 17}, 400, "16"),
        ({"content": b"nonsense", "headers": MULTIPART}, 400, "multipart"),
        ({"content": PART + good, "headers": MULTIPART}, 400, "cut short"),
        ({"files": {"image": bytes(33_000_000)}}, 413, "32,000,000"),
        ({"content": iter([PART, *[bytes(10**6)] * 33]), "headers": MULTIPART}, 413, "too large"),
        ({"files": {"image": good}, "data": {"metadata": "[" * 9999}}, 422, "not JSON"),
        ({"files": {"image": good}, "data": {"metadata": "[]"}}, 422, "must be a dict"),
        ({"files": {"image": png(np.zeros((64, 64), np.uint8))}}, 422, "blank"),
    ]:
        reply = client.post("/palms/zoe", **request)
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text
    for url in ("/palms/", "/palms/%20", "/palms/a%0A", "/palms/%FF", f"/palms/{'x' * 300}"):
        assert client.post(url, files={"image": good}).is_client_error
    for query in ("top=0", "top=many", "fpir=1", "fpir=nan", "fpir=1e-99"):
        reply = client.post(f"/identify?{query}", files={"image": good})
        assert reply.status_code == 422 and query[:3] in reply.json()["error"]
    assert client.patch("/palms/0001", json={"metadata": {"a": "x" * 99_999}}).status_code == 413
    assert served.store.manifest() == before


def in_process(gallery, scenario):
    async def run():
        transport = httpx.ASGITransport(create_app(gallery, TOKEN))
        headers = {"Authorization": f"Bearer {TOKEN}"}
        async with httpx.AsyncClient(
            transport=transport, base_url="http://127.0.0.1", headers=headers
        ) as client:
            await asyncio.wait_for(scenario(client), 120)

    asyncio.run(run())


@pytest.mark.parametrize("limit", ["MOST_REQUESTS", "MOST_HELD_BYTES"])
def test_overload_is_refused_at_once_and_passes(original, palms, monkeypatch, limit):
    upload, go_on, search = {"image": png(palms[0, 4])}, threading.Event(), Gallery.search
    size = int(httpx.Request("POST", "/", files=upload).headers["Content-Length"])
    monkeypatch.setattr(guard, limit, 3 if limit == "MOST_REQUESTS" else 3 * size)
    monkeypatch.setattr(Gallery, "search", lambda *a, **k: go_on.wait(120) and search(*a, **k))

    async def scenario(client):
        replies = asyncio.as_completed([client.post("/identify", files=upload) for _ in range(8)])
        refused = [await next(replies) for _ in range(5)]
        assert {(one.status_code, one.headers["Retry-After"]) for one in refused} == {(503, "1")}
        assert (await client.get("/health")).status_code == 200
        go_on.set()
        assert [(await reply).json()["palm"] for reply in replies] == ["0000"] * 3
        assert (await client.post("/identify", files=upload)).status_code == 200

    in_process(original, scenario)


def test_a_stalled_upload_is_given_up(original, monkeypatch):
    monkeypatch.setattr(guard, "UPLOAD_SECONDS", 0.05)

    async def stalling():
        yield PART
        await asyncio.Event().wait()

    async def scenario(client):
        reply = await client.post("/identify", content=stalling(), headers=MULTIPART)
        assert reply.status_code == 408

    in_process(original, scenario)


def test_a_damaged_or_missing_gallery_is_not_the_clients_fault(original, palms, tmp_path):
    gallery = Gallery.open(shutil.copytree(original.path, tmp_path / "g"))

    async def scenario(client):
        for folder in (*gallery.path.glob("model-*"), gallery.path):
            shutil.rmtree(folder)
            assert (await client.get("/health")).status_code == 503
            reply = await client.post("/identify", files={"image": png(palms[0, 4])})
            assert reply.status_code == 503 and str(folder) in reply.json()["error"]

    in_process(gallery, scenario)


def test_another_address_needs_tls_and_a_long_token():
    """Only the check runs here: nothing listens beyond loopback."""
    for host in ("0.0.0.0", "::", "192.0.2.1"):
        with pytest.raises(InputError, match="--behind-proxy"):
            checked_address(host, TOKEN, has_tls=False)
        with pytest.raises(InputError, match="16 characters"):
            checked_address(host, "short", has_tls=True)
        assert str(checked_address(host, TOKEN, has_tls=True)) == host
    with pytest.raises(InputError, match="an IP address"):
        checked_address("", TOKEN, has_tls=False)


def test_mistakes_in_starting_are_named(original, client, tmp_path):
    for options, cause in [
        ({"port": client.base_url.port}, "Choose another with --port"),
        ({"tls_cert": tmp_path / "none.pem"}, "none.pem for TLS"),
        ({"tls_key": tmp_path / "key.pem"}, "--tls-cert"),
        ({"token": ""}, "not empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            serve(original, **{"token": TOKEN, "port": 0} | options)


def test_tls_with_a_token_that_it_made(original, tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, hour = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(hours=1)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - hour, now + hour)
    certificate = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "cert").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))

    flags = "--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key"
    trusted = ssl.create_default_context(cafile=tmp_path / "cert")
    with serving(original.path, tmp_path / "log", *flags, token="", verify=trusted) as client:
        assert client.base_url.scheme == "https" and client.get("/health").status_code == 200
        assert client.get("/health", headers={"Authorization": "Bearer"}).status_code == 401
    assert client.headers["Authorization"].split()[1] not in (tmp_path / "log").read_text()

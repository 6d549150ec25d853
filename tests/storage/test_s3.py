"""Stores in a bucket, on moto and on SeaweedFS, each on loopback with dummy keys."""

import os
import shutil
import sys
import threading
import uuid

import pytest
import s3fs

import rsmdask
from rsmdask import InputError, RsmdaskError
from rsmdask.storage import s3, store_kind
from rsmdask.storage.artifacts import check_folder
from rsmdask.storage.results import ResultStore
from tests import rig
from tests.storage.test_publishing import cube, store_dataset


def seaweedfs(port, folder):
    if not shutil.which("weed"):
        pytest.skip("put SeaweedFS's weed on PATH; conda-forge has it")
    services = ("master", "volume", "filer")
    names = [*(f"{name}.port" for name in services), *(f"{n}.port.grpc" for n in (*services, "s3"))]
    return [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=200"),
        *("-s3", f"-s3.port={port}", "-s3.port.iceberg=0"),
        *(f"-{name}={rig.free_port()}" for name in names),
    ]


def moto(port, folder):
    return [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]


@pytest.fixture(scope="module", params=[moto, seaweedfs])
def client(request, tmp_path_factory):
    port = rig.free_port()
    command = request.param(port, tmp_path_factory.mktemp("s3"))
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        with rig.process(*command):
            rig.wait_until(lambda: rig.is_listening(port))
            patch.setattr(s3, "_client", lambda: client)
            client = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
            yield client


@pytest.fixture
def bucket(client):
    client.mkdir(name := uuid.uuid4().hex)
    return name


def palms_at(url):
    dataset = rsmdask.open_dataset(url)
    assert dataset.image.values[:, 0, 0, 0].tolist() == dataset.palm.values.tolist()
    return dataset.palm.values.tolist()


def test_a_consoles_empty_folder_is_vacant(client, bucket):
    for key in ("data.zarr/", "out.zarr/", "out.zarr/pieces/"):
        client.call_s3("put_object", Bucket=bucket, Key=key, Body=b"")
    check_folder(f"s3://{bucket}/data.zarr", "figures")
    store_dataset(f"s3://{bucket}/data.zarr/", [1, 2])
    assert palms_at(f"s3://{bucket}/data.zarr") == [1, 2]
    results = ResultStore.at(f"s3://{bucket}/out.zarr", "sweep")
    results.publish(cube([0.5]))
    assert results.checkpoint_names() == []
    assert rsmdask.open_result(f"s3://{bucket}/out.zarr").equals(cube([0.5]))


@pytest.mark.parametrize("key", ["", "/", "/a [1] *掌.zarr"])
def test_a_data_set_is_stored_and_replaced_at_any_key_or_the_root(client, bucket, key):
    url = f"s3://{bucket}{key}"
    store_dataset(url, [1, 2, 3])
    client.pipe_file(f"{url.rstrip('/')}/notes.txt", b"mine")
    store_dataset(url, [4])
    assert (store_kind(url), palms_at(url)) == ("dataset", [4])
    keys = client.find(bucket)
    assert sum("image/c/" in key for key in keys) == sum("notes" in key for key in keys) == 1
    assert not [key for key in keys if ".rsmdask-" in key]


def test_a_result_at_a_buckets_root(bucket):
    store = ResultStore.at(url := f"s3://{bucket}", "sweep")
    store.publish(cube([0.1], seed=1))
    store.write_checkpoint("a", {"votes": [1]})
    store.publish(cube([0.5, 0.6]))
    assert store.checkpoint_names() == ["a"]
    assert rsmdask.open_result(url).equals(cube([0.5, 0.6]))


def test_what_is_not_ours_is_left_alone(client, bucket):
    client.pipe({f"{bucket}/mine/a.txt": b"a", f"{bucket}/file": b"b"})
    for key in ("", "/mine", "/file"):
        with pytest.raises(InputError, match="did not write"):
            store_dataset(f"s3://{bucket}{key}", [1])
    store_dataset(f"s3://{bucket}/min", [1])
    with pytest.raises(RsmdaskError, match="does not exist"):
        rsmdask.open_dataset(f"s3://{bucket}-typo/data.zarr")
    with pytest.raises(InputError, match="s3://BUCKET"):
        store_dataset("s3://", [1])


def test_objects_are_copied_several_at_a_time(bucket, monkeypatch):
    together = threading.Barrier(4, timeout=60)

    def move(*arguments, real=s3.move):
        together.wait()
        real(*arguments)

    monkeypatch.setattr(s3, "move", move)
    store_dataset(f"s3://{bucket}/data.zarr", [1, 2, 3, 4])
    assert palms_at(f"s3://{bucket}/data.zarr") == [1, 2, 3, 4]

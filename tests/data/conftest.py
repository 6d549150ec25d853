import io
import zipfile

import numpy as np
import pytest
from PIL import Image

import rsmdask
from rsmdask.data.dataset import describe_dataset
from tests.imaging.drawn_hands import draw_hand


class Source:
    """A folder of small noise images, each of which it remembers by name."""

    def __init__(self, root):
        self.folder = root / "source"
        self.store = root / "data.zarr"
        self.images = {}
        self.folder.mkdir()

    def add(self, *names, shape=(16, 16), pixels=None):
        for name in names:
            rng = np.random.default_rng(len(self.images))
            image = rng.integers(256, size=shape, dtype=np.uint8) if pixels is None else pixels
            self.images[name] = image
            file = io.BytesIO()
            Image.fromarray(image).save(file, "PNG")  # lossless, whatever the extension says
            self.write(name, file.getvalue())
        return self

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def zipped(self):
        path = self.folder.with_suffix(".zip")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(self.folder.rglob("*"), reverse=True):
                archive.write(file, file.relative_to(self.folder))
        return path

    def ingest(self, source=None, **options):
        return rsmdask.ingest(source or self.folder, self.store, **options)

    def described(self):
        return describe_dataset(self.store)

    def refuses(self, message, source=None, **options):
        before = sorted(self.store.parent.rglob("*"))
        with pytest.raises(rsmdask.InputError, match=message):
            self.ingest(source, **options)
        assert sorted(self.store.parent.rglob("*")) == before


@pytest.fixture
def source(tmp_path):
    return Source(tmp_path)


@pytest.fixture
def hands(source):
    """A source of three drawn hands, of two palms."""
    for seed, name in enumerate(["1/1_01.png", "1/1_02.png", "2/1_01.png"]):
        source.add(f"Red/{name}", pixels=draw_hand(seed)[0])
    return source

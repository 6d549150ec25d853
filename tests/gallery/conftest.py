import io
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import rsmdask

PALMS, KNOWN, SIZE = 60, 40, 64


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def textured_palms():
    """Synthetic (palm, sample, row, col) textures, shifted and grainy. 40 are enrolled."""
    random = np.random.default_rng(0)
    fields = random.normal(size=(PALMS, SIZE + 2, SIZE + 2))
    textures = sum(sigma * gaussian_filter(fields, (0, sigma, sigma)) for sigma in (1.5, 4))
    images = random.normal(128, 4, (PALMS, 6, SIZE, SIZE))
    for palm, sample in np.ndindex(PALMS, 6):
        row, col = random.integers(3, size=2)
        images[palm, sample] += 25 * textures[palm, row : row + SIZE, col : col + SIZE]
    return images.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def palms():
    return textured_palms()


@pytest.fixture(scope="session")
def training(palms):
    names = np.repeat([f"{palm:04d}" for palm in range(KNOWN)], 3)
    return rsmdask.from_arrays(palms[:KNOWN, :3].reshape(-1, SIZE, SIZE), names)


@pytest.fixture(scope="session")
def originals(training, tmp_path_factory):
    folder = tmp_path_factory.mktemp("galleries")
    return {
        "rsm-robust": rsmdask.Gallery.create(folder / "robust", training),
        "rsm": rsmdask.Gallery.create(folder / "plain", training, "rsm", L=60),
    }


@pytest.fixture
def gallery(originals, tmp_path):
    """A copy of the default method's gallery, to change."""
    return rsmdask.Gallery.open(shutil.copytree(originals["rsm-robust"].path, tmp_path / "g"))


@pytest.fixture(params=["rsm-robust", "rsm"])
def either(request, originals, tmp_path):
    return rsmdask.Gallery.open(shutil.copytree(originals[request.param].path, tmp_path / "g"))

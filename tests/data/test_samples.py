import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import rsmdask
from rsmdask import InputError
from rsmdask.data.pictures import EncodedImage
from rsmdask.data.rois import RoiForm
from rsmdask.data.samples import find_samples
from rsmdask.imaging.quality import NOT_AN_ROI

FORM = RoiForm((16, 16), "uint8")
COLOUR = np.random.default_rng(0).integers(256, size=(40, 16, 16, 3), dtype=np.uint8)
GREY = np.stack([Image.fromarray(image).convert("L") for image in COLOUR])


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def read(images, form=FORM, which=None, **options):
    chunks = find_samples(images, form, **options).map(lambda rois: rois, which)
    failures = [failure for rois in chunks for failure in rois.failures]
    return np.concatenate([rois.images for rois in chunks]), failures


SOURCES = {
    "grey array": lambda source: GREY,
    "one band": lambda source: GREY[:, np.newaxis],
    "16 bits": lambda source: GREY * np.uint16(257),
    "RGB": lambda source: COLOUR,
    "RGBA": lambda source: np.concatenate([COLOUR, 0 * COLOUR[..., :1]], axis=3),
    "arrays": lambda source: [*COLOUR[:20], *GREY[20:]],
    "bytes": lambda source: [png(image) for image in COLOUR],
    "Pillow": lambda source: [Image.fromarray(image) for image in COLOUR],
    "a mixture": lambda source: [source.folder / "a/00.png", png(COLOUR[1]), GREY[2:]],
    "folder": lambda source: source.folder,
    "zip": lambda source: str(source.zipped()),
    "files": lambda source: sorted(source.folder.glob("*/*")),
    "manifest": lambda source: source.write("m.txt", "".join(f"{n} p\n" for n in source.images)),
    "data set": lambda source: source.ingest(),
    "its images": lambda source: source.ingest().image,
    "its path": lambda source: source.ingest() and source.store,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_rois(source, kind):
    for index, image in enumerate(COLOUR):
        source.add(f"{'ab'[index // 20]}/{index:02d}.png", pixels=image)
    given, which = SOURCES[kind](source), np.array([0, 5, 33, 39])
    images, failures = read(given)
    np.testing.assert_array_equal(images, GREY, strict=True)
    assert set(failures) == {""}
    np.testing.assert_array_equal(read(given, which=which)[0], GREY[which])


@pytest.mark.parametrize("image", [GREY[0], COLOUR[0], png(COLOUR[0]), Image.fromarray(GREY[0])])
def test_one_image(image):
    np.testing.assert_array_equal(read(image)[0], GREY[:1])


def test_a_damaged_image_is_its_own_failure(source):
    whole = png(GREY[0])
    cut = Image.open(io.BytesIO(whole[:150]))
    given = [whole, source.write("a.png", whole[:150]), EncodedImage("b", b"text"), cut]
    samples = find_samples(given, FORM)
    (rois,) = samples.map(lambda rois: rois)
    assert [failure[:10] for failure in rois.failures] == ["", *["unreadable"] * 3]
    assert [samples.name(index) for index in (0, 2)] == ["image 0", "b"]
    assert rois.images.any(axis=(1, 2)).tolist() == [True, False, False, False]
    assert np.isnan(rois.quality).tolist() == [False, True, True, True]


def test_palms_and_bands_come_from_the_layout(source):
    source.add("Red/1/1_01.png", "NIR/1/1_01.png", "Red/2/1_01.png")
    form = RoiForm((16, 16), "uint8", "NIR")
    assert find_samples(source.folder, form, labelled=True).palms.tolist() == ["1", "2"]
    images, failures = read(source.folder, form, labelled=True)
    np.testing.assert_array_equal(images[0], source.images["NIR/1/1_01.png"])
    assert failures == ["", "missing"]
    with pytest.raises(InputError, match="the band Blue"):
        find_samples(source.ingest(), RoiForm((16, 16), "uint8", "Blue"))


def test_one_folder_alone_is_one_palm(source):
    source.add(*(f"ann/{session}_0{shot}.png" for session in (1, 2) for shot in (1, 2)))
    assert set(find_samples(source.folder, FORM, labelled=True).palms) == {"ann"}


@pytest.mark.parametrize(
    "names",
    ["train/1.png", "train/1.png test/1.png", "a/01_1.png a/01_2.png a/02_1.png a/02_2.png"],
)
def test_a_split_or_a_folder_of_several_palms_is_not_one_palm(source, names):
    with pytest.raises(InputError, match="--pattern"):
        find_samples(source.add(*names.split()).folder, FORM, labelled=True)


def test_new_photos_are_cut_as_the_data_sets_were(hands):
    dataset = hands.ingest(roi=True, roi_size=64)
    form, photos = RoiForm.of(dataset), list(hands.images.values())
    for given in (hands.folder, photos, list(map(png, photos)), dataset):
        np.testing.assert_array_equal(read(given, form)[0], dataset.image[:, 0])
    assert set(read(photos, RoiForm((64, 64), "uint8"))[1]) == {NOT_AN_ROI}
    assert set(read(dataset, RoiForm((32, 32), "uint8", roi_size=32))[1]) == {""}


@pytest.mark.parametrize("images", [np.zeros(5), np.zeros((2, 3, 8, 8)), np.zeros((2, 0, 8))])
def test_bad_shapes(images):
    with pytest.raises(InputError, match="must have shape"):
        find_samples(images, FORM)


def test_nan_is_named_by_its_sample():
    images = np.ones((300, 16, 16))
    images[290, 1, 1] = np.nan
    with pytest.raises(rsmdask.InputError, match="Sample 290 has NaN"):
        read(images)


def test_a_few_files_need_no_dask(source):
    code = (
        "import sys; from rsmdask.data.samples import RoiForm, find_samples;"
        "find_samples(sys.argv[1:], RoiForm((16, 16), 'uint8')).map(id); print(*sys.modules)"
    )
    files = source.add("1.png", "2.png").folder.iterdir()
    loaded = subprocess.check_output([sys.executable, "-c", code, *files], text=True).split()
    assert not {"dask", "xarray", "zarr", "numba", "scipy"} & set(loaded)

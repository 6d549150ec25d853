import numpy as np
import pytest
from scipy.io import savemat

from rsmdask import InputError
from rsmdask.data import arrays
from rsmdask.data.catalog import arrange
from rsmdask.data.sources import read_source

NAMES = ["x/b 1.png", "x/a.png", "x/掌.png"]
CSV = "path,palm\nx/b 1.png,007\nx/a.png,007\nx/掌.png,NA\n"
LIST = "x/b 1.png 007\nx/a.png 007\nx/掌.png NA\n"
FORMS = {
    "clean": CSV,
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "header case and spaces": CSV.replace("path,palm", '"Path", PALM ').replace(",0", " , 0"),
    "blank rows": CSV.replace("\n", "\n\n,\n"),
    "title": "Palms of 2024, final\n\n" + CSV,
    "a title that speaks of files": "File,from scan.png\n" + CSV,
    "image for path": "palm,image\n007,x/b 1.png\n007,x/a.png\nNA,x/掌.png\n",
    "backslashes": CSV.replace("/", "\\"),
    "other columns": CSV.replace("\n", ",notes\n"),
    "an empty column": CSV.replace("palm", "palm,session"),
    "no header": CSV.removeprefix("path,palm\n"),
    "list": LIST,
    "list with a header": "path label\r\n" + LIST.replace("png ", "png\t"),
}


def labels(source, text):
    return arrange(read_source(source.write("list.csv", text)).entries)[1]


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_manifests(source, form):
    found = labels(source.add(*NAMES), FORMS[form])
    assert found["palm"].tolist() == ["007", "007", "NA"]
    assert found["file"].ravel().tolist() == NAMES


def test_a_second_column_is_not_taken_for_the_palm_against_its_header(source):
    with pytest.raises(InputError, match="needs path and palm"):
        labels(source.add(*NAMES), CSV.replace("path,palm", "image,session"))


def test_accents_are_one_label_however_they_are_encoded(source):
    found = labels(source.add("a.png", "b.png"), "a.png Jose\u0301\nb.png Jos\u00e9\n")
    assert found["palm"].tolist() == ["José", "José"]


def test_bands_sessions_and_persons(source):
    rows = [("nir_1", "NIR", 2), ("nir_2", "NIR", 2), ("red_2", "Red", 2), ("z", "Red", 1)]
    source.add(*(f"{name}.png" for name, _, _ in rows))
    text = "".join(f"{name}.png,p,ann,{band},{session}\n" for name, band, session in rows)
    found = source.ingest(source.write("m.csv", "path,palm,person,band,session\n" + text))
    assert found.file.values.tolist() == [
        ["z.png", ""],
        ["", "nir_1.png"],
        ["red_2.png", "nir_2.png"],
    ]
    assert found.failure.values.tolist() == [["", "missing"], ["missing", ""], ["", ""]]
    assert found.session.values.tolist() == [1, 2, 2]
    assert found.person.values.tolist() == ["ann"] * 3
    np.testing.assert_array_equal(found.image[2, 0], source.images["red_2.png"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,palm\n", "names no images"),
        ("path,who\na.png,1\n", "needs path and palm"),
        ("path,palm,palm\na.png,1,2\n", "two columns"),
        ("path,palm\na.png,1\nb.png,\n", "line 3 has no palm"),
        ("path,palm\nd.png,1\n", "line 2: there is no file d.png"),
        ("path,palm\na.png,Lee, Ann\n", "more cells"),
        ("path,palm,person\na.png,left,ann\nb.png,left,bob\n", "both ann and bob"),
        ("path,palm,session\na.png,1,01/02/2024\n", "no clear place in time"),
        ("path,palm,band\na.png,1,R\nb.png,1,R\nc.png,1,G\n", "Add a shot column"),
        ("path,palm,session\na.png,1,day1\nb.png,1,week1\n", "no clear place in time"),
        ("path,palm\na.png,Ann\nb.png,ann\n", "palms 'Ann' and 'ann'"),
        ("path,palm\na.png,Ann\nb.png,Ann\u200b\n", "Spell them alike"),
        ('path,palm\na.png,Ann\nb.png,"Ann\nx"\n', "line 4 has a control character"),
        ("a.png 1\nb.png\n", "line 2 is not `path label`"),
        ("path,palm\na.png,é".encode("cp1252"), "not UTF-8"),
    ],
)
def test_bad_manifests(source, text, message):
    with pytest.raises(InputError, match=message):
        labels(source.add("a.png", "b.png", "c.png"), text)


IMAGES = np.random.default_rng(0).random((4, 6, 8), np.float32)


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("a.npz", {"images": IMAGES, "palms": ["10", "2", "10", "2"]}),
        ("a.npz", {"X": IMAGES[..., np.newaxis], "y": [10, 2, 10, 2]}),
        ("a.mat", {"images": IMAGES.transpose(1, 2, 0), "labels": [10.0, 2.0, 10.0, 2.0]}),
        ("a.mat", {"images": IMAGES, "palms": ["10", "2", "10", "2"]}),
        ("a.mat", {"images": IMAGES, "palms": np.array(["10", "2", "10", "2"], object)}),
    ],
)
def test_arrays(source, name, variables):
    path = source.folder / name
    variables = variables | {"sessions": [2, 1, 1, 1]}
    savemat(path, variables) if name.endswith("mat") else np.savez(path, **variables)
    dataset = source.ingest(path)
    assert dataset.palm.values.tolist() == ["2", "2", "10", "10"]
    np.testing.assert_array_equal(dataset.image[:, 0], IMAGES[[1, 3, 2, 0]], strict=True)


def test_bad_arrays(source, monkeypatch):
    path = source.folder / "a.npz"
    np.savez(path, images=IMAGES, palms=np.array(list("abab"), object))
    source.refuses("no objects", path)
    np.savez(path, first=IMAGES, second=[1, 1, 2, 2])
    source.refuses("not clear which holds the images", path)
    savemat(source.folder / "a.mat", {"images": IMAGES[:, :, :4], "palms": [1, 1, 2, 2]})
    source.refuses("either end", source.folder / "a.mat")
    np.savez(path, images=IMAGES, palms=[1, 1, 2, 2])
    monkeypatch.setattr(arrays, "MOST_ARRAY_BYTES", IMAGES.nbytes)
    source.refuses("the limit for arrays", path)

import json

import numpy as np
import pytest

import rsmdask
from rsmdask import InputError


def sides(dataset):
    """Each file's "palm split", in the data set's order."""
    labels = zip(dataset.file.values[:, 0], dataset.palm.values, dataset.split.values, strict=True)
    return [(file, f"{palm} {split}") for file, palm, split in labels]


def test_a_pair_of_list_files_as_published(source, cli):
    names = [f"TongJi/session{session}/0000{shot}.bmp" for session in (1, 2) for shot in (1, 2)]
    source.add(*names)
    train = source.write("lists/train.txt", f"./{names[0]} 0\r\n./{names[1]} 1\r\n")
    test = source.write("lists/test.txt", f"./{names[3]} 1\r\n./{names[2]} 0\r\n")
    source.refuses(f"--root {source.folder}$", train, probes=test)
    done = cli("ingest", train, source.store, "--probes", test, "--root", source.folder, "--json")
    assert json.loads(done.stdout)["split"] == {"train": 2, "test": 2}
    dataset = rsmdask.open_dataset(source.store)
    assert [labels for _, labels in sides(dataset)] == ["0 train", "0 test", "1 train", "1 test"]
    expected = [source.images[names[index]] for index in (0, 2, 1, 3)]
    np.testing.assert_array_equal(dataset.image[:, 0], expected)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train", "test"),
        ("_train_data", "_test_data"),
        ("TrainingSet", "TestSet"),
        ("IITD-gallery", "IITD-probe"),
        ("enrolment", "queries"),
        ("train", "val"),
        ("训练集", "测试集"),
    ],
)
@pytest.mark.parametrize("form", ["{side}/{palm}/1.png", "{palm}/{side}/1.png"])
def test_train_and_test_folders(source, train, test, form):
    expected = [
        (form.format(side=side, palm=palm), f"{palm} {split}")
        for palm in ("ann", "bob")
        for side, split in ((train, "train"), (test, "test"))
    ]
    assert sides(source.add(*dict(expected)).ingest()) == expected


def test_split_folders_with_the_palm_in_the_file_names(source):
    source.add(*(f"{side}/{palm}-1.png" for side in ("train", "test") for palm in (1, 2)))
    source.refuses(r"--pattern '\{palm:d\}-\*', which reads 2 palms")
    found = sides(source.ingest(pattern="{palm:d}-*"))
    assert found[:2] == [("train/1-1.png", "1 train"), ("test/1-1.png", "1 test")]


def test_two_folders_with_files_of_one_name(source):
    source.add(*(f"{side}/{palm}/1.png" for side in "xy" for palm in "ab"))
    found = sides(source.ingest(source.folder / "x", probes=source.folder / "y"))
    assert found[:2] == [("x/a/1.png", "a train"), ("y/a/1.png", "a test")]


@pytest.mark.parametrize("kind", ["manifest", "pattern", "folders", "arrays"])
def test_validation_images_beside_test_images_are_left_out_and_named(source, kind):
    words = ["Test", "TRAIN", "validation"]
    source.add(*(f"{word}/{palm}/1.png" for palm in "ab" for word in words))
    rows = [[name, *name.split("/")[:2]] for name in source.images]
    if kind == "manifest":
        text = "\n".join(map(",".join, [["path", "split", "palm"], *rows]))
        dataset = source.ingest(source.write("m.csv", text))
    elif kind == "arrays":
        path, images = source.folder / "a.npz", list(source.images.values())
        np.savez(path, images=images, palms=list("aaabbb"), split=2 * words)
        dataset = source.ingest(path)
    else:
        dataset = source.ingest(pattern="{split}/{palm}/*" if kind == "pattern" else None)
    assert [labels for _, labels in sides(dataset)] == ["a train", "a test", "b train", "b test"]
    np.testing.assert_array_equal(dataset.image[0, 0], source.images["TRAIN/a/1.png"])
    assert [group["count"] for group in source.described()["skipped"]] == [2]


def test_an_image_on_both_sides_is_no_probe(source):
    source.add("1.png", "2.png")
    train, test = source.write("a.txt", "1.png p\n"), source.write("b.txt", "1.png p\n2.png p\n")
    failures = source.ingest(train, probes=test).failure.values[:, 0]
    assert failures.tolist() == ["", "duplicate of 1.png", ""]


def test_one_side_alone_is_no_split(source):
    manifest = source.add("1.png").write("m.csv", "path,palm,split\n1.png,p,train\n")
    assert "split" not in source.ingest(manifest).coords


def test_bad_splits(source):
    train = source.add("1.png", "2.png").write("a.txt", "1.png Ann\n")
    source.refuses("both the source and the probes", train, probes=train)
    source.refuses("'Ann' and 'ann'", train, probes=source.write("b.txt", "2.png ann\n"))
    source.refuses("is no manifest", root=source.folder)
    source.refuses("line 2: The split '0'", source.write("m.csv", "path,palm,split\n1.png,p,0\n"))
    both = source.write("m.csv", "path,palm,split\n1.png,p,train\n2.png,p,test\n")
    source.refuses("a split of its own", both, probes=train)
    with pytest.raises(InputError, match="'val' is neither"):
        rsmdask.from_arrays(np.zeros((2, 4, 4)), [1, 1], split=["train", "val"])

import io

import pytest
from PIL import Image

from rsmdask import InputError
from rsmdask.storage.artifacts import write_artifact


def png(grey):
    content = io.BytesIO()
    Image.new("L", (4, 4), grey).save(content, "PNG")
    return content.getvalue()


def page(number):
    return b"<!doctype html>\n<meta content='Made by rsmdask'><p>%d" % number


@pytest.mark.parametrize("make", [png, page])
@pytest.mark.parametrize("edit", [lambda old: old + b" ", lambda old: old[:-1], lambda old: b""])
def test_a_file_is_replaced_only_while_it_is_as_written(make, edit, tmp_path):
    file = tmp_path / "file"
    write_artifact(file, make(1))
    write_artifact(file, make(2))
    assert file.read_bytes().endswith(make(2)[33:])
    file.write_bytes(edited := edit(file.read_bytes()))
    with pytest.raises(InputError, match=r"was edited|did not write it"):
        write_artifact(file, make(3))
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [edited]


def test_a_png_with_its_checksum_is_valid(tmp_path):
    write_artifact(tmp_path / "a.png", png(7))
    with Image.open(tmp_path / "a.png") as image:
        image.verify()


def test_a_file_without_a_checksum_from_the_first_release_is_kept(tmp_path):
    for number in (1, 2):
        (tmp_path / "a.html").write_bytes(page(number))
        write_artifact(tmp_path / "a.html", page(3))
    assert [file.read_bytes() for file in sorted(tmp_path.glob("*.old*"))] == [page(1), page(2)]

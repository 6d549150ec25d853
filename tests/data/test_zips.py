"""Zips as Windows, macOS and East Asian programs write them, which zipfile cannot write."""

import struct
import unicodedata
import zlib

import inflate64
import numpy as np
import pytest


def write_zip(source, names, unicode_names=None, deflate64=False):
    """A zip of as many new images, under these stored names, and the images."""
    body = directory = b""
    for index, name in enumerate(names):
        content = packed = (source.add(f"{index}.png").folder / f"{index}.png").read_bytes()
        if deflate64:
            deflater = inflate64.Deflater()
            packed = deflater.deflate(content) + deflater.flush()
        extra = b""
        if unicode_names:
            text = unicode_names[index].encode()
            extra = struct.pack("<HHBI", 0x7075, 5 + len(text), 1, zlib.crc32(name)) + text
        sizes = zlib.crc32(content), len(packed), len(content), len(name), len(extra)
        header = struct.pack("<5H3I2H", 21, 0, 9 * deflate64, 0, 33, *sizes)
        directory += b"PK\1\2\25\0" + header + struct.pack("<10xI", len(body)) + name + extra
        body += b"PK\3\4" + header + name + extra + packed
    end = struct.pack("<4x2H2I2x", len(names), len(names), len(directory), len(body))
    return source.write("a.zip", body + directory + b"PK\5\6" + end), list(source.images.values())


def test_deflate64(source):
    archive, images = write_zip(source, [b"a/1.png", b"b/1.png"], deflate64=True)
    np.testing.assert_array_equal(source.ingest(archive).image[:, 0], images)
    content = bytearray(archive.read_bytes())
    content[200] ^= 1
    source.refuses("a/1.png cannot be read", source.write("a.zip", content), overwrite=True)


def test_unicode_paths_tell_apart_members_of_one_stored_name(source):
    archive, images = write_zip(source, [b"__/1.png"] * 2, ["张三/1.png", "李四/1.png"])
    dataset = source.ingest(archive)
    assert dataset.palm.values.tolist() == ["张三", "李四"]
    np.testing.assert_array_equal(dataset.image[:, 0], images)


@pytest.mark.parametrize(
    ("first", "second", "palms"),
    [
        ("手掌/1.png".encode(), b"a/1.png", ["a", "手掌"]),
        ("手掌\\1.png".encode(), b"a\\1.png", ["a", "手掌"]),
        (unicodedata.normalize("NFD", "Zoé/1.png").encode(), b"a/1.png", ["a", "Zoé"]),
        ("許/1.png".encode("big5"), "功/1.png".encode("big5"), [r"\xa5\x5c", r"\xb3\x5c"]),
        ("許\\1.png".encode("big5"), b"a\\1.png", [r"\xb3\x5c", "a"]),
        ("Zoé\\1.png".encode("cp850"), b"a\\1.png", ["a", r"Zo\x82"]),
    ],
)
def test_names(source, first, second, palms):
    assert source.ingest(write_zip(source, [first, second])[0]).palm.values.tolist() == palms


def test_a_backslash_byte_in_a_name_without_folders(source):
    archive, _ = write_zip(source, ["許_1.png".encode("big5"), "功_1.png".encode("big5")])
    palms = source.ingest(archive, pattern="{palm}_{shot}").palm
    assert palms.values.tolist() == [r"\xa5\x5c", r"\xb3\x5c"]

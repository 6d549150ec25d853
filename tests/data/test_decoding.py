import io
import struct
import sys

import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from rsmdask import InputError
from rsmdask.data import decoding
from rsmdask.data.decoding import conform, decode_image

GREY = np.random.default_rng(0).integers(256, size=(12, 20), dtype=np.uint8)
CLEAN = Image.fromarray(GREY)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tiff(pixels, photometric):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, photometric=photometric)
    return file.getvalue()


def tiff_pages(*pages):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for pixels, subfiletype in pages:
            writer.write(pixels, subfiletype=subfiletype, metadata=None)
    return file.getvalue()


def with_reversed_palette():
    image = Image.fromarray(255 - GREY).convert("P")
    image.putpalette([255 - level for level in range(256) for _ in range(3)])
    return image


def orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


WIDE = GREY.astype(np.uint16)
TURNED = Image.fromarray(np.rot90(GREY))
SAME_PIXELS = {
    "BMP": saved(CLEAN, "BMP"),
    "PGM": saved(CLEAN, "PPM"),
    "palette BMP": saved(with_reversed_palette(), "BMP"),
    "transparent palette": saved(with_reversed_palette(), "PNG", transparency=bytes(range(256))),
    "RGB": saved(CLEAN.convert("RGB"), "BMP"),
    "RGBA": saved(Image.fromarray(np.dstack([GREY, GREY, GREY, 0 * GREY])), "PNG"),
    "grey and alpha": saved(CLEAN.convert("LA"), "PNG"),
    "CMYK": saved(CLEAN.convert("CMYK"), "TIFF"),
    "LZW": saved(CLEAN, "TIFF", compression="tiff_lzw"),
    "16-bit PNG": saved(Image.fromarray(WIDE * 257), "PNG"),
    "shifted 16-bit TIFF": saved(Image.fromarray(WIDE << 8), "TIFF"),
    "big-endian TIFF": saved(Image.fromarray((WIDE << 8).astype(">u2")), "TIFF"),
    "TIFF whose zero is white": tiff(~GREY, "miniswhite"),
    "16-bit TIFF whose zero is white": tiff(~(WIDE * 257), "miniswhite"),
    "16-bit RGB": tiff(np.dstack([WIDE * 257] * 3), "rgb"),
    "TIFF with a thumbnail": tiff_pages((GREY, 0), (GREY[1:, 1:], 1)),
    "TIFF with a thumbnail first": tiff_pages((np.dstack([GREY[::4, ::4]] * 3), 1), (GREY, 0)),
    "TIFF with an unmarked thumbnail": tiff_pages((GREY, 0), (GREY[::2, ::2], 0)),
    "turned PNG": saved(TURNED, "PNG", exif=orientation(6)),
    "turned TIFF": saved(TURNED, "TIFF", exif=orientation(6)),
}


@pytest.mark.parametrize("form", SAME_PIXELS)
def test_ordinary_files_give_the_clean_pixels(form):
    np.testing.assert_array_equal(decode_image(SAME_PIXELS[form], form), GREY, strict=True)


@pytest.mark.parametrize("cols", [1, 17, 18, 19, 20])
def test_bmp_rows_are_padded_and_may_run_either_way(cols):
    content = bytearray(saved(Image.fromarray(GREY[:, :cols]), "BMP"))
    np.testing.assert_array_equal(decode_image(bytes(content), "a"), GREY[:, :cols])
    content[22:26] = (-len(GREY)).to_bytes(4, "little", signed=True)
    np.testing.assert_array_equal(decode_image(bytes(content), "a"), GREY[::-1, :cols])


@pytest.mark.parametrize("step", [1, 17])
def test_a_bmp_of_four_bits_is_not_read_as_eight(step):
    levels = GREY[:, :16] >> 4
    rows = (levels[::-1, ::2] << 4 | levels[::-1, 1::2]).tobytes()
    palette = bytes(step * level for level in range(16) for _ in range(4))
    header = struct.pack("<I4xI", 118 + len(rows), 118)
    header += struct.pack("<IiiHH16xII", 40, 16, len(levels), 1, 4, 16, 0)
    decoded = decode_image(b"BM" + header + palette + rows, "a")
    np.testing.assert_array_equal(decoded, step * levels)


def test_deep_pixels_keep_every_bit():
    deep = WIDE * 16 + 5
    content = saved(Image.fromarray(deep), "PNG")
    np.testing.assert_array_equal(decode_image(content, "a"), deep, strict=True)
    np.testing.assert_array_equal(conform(WIDE * 257, GREY.shape, np.uint8), GREY, strict=True)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    mode=st.sampled_from(["L", "RGB", "CMYK"]),
    turned=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "quality": st.sampled_from([50, 95]),
            "optimize": st.booleans(),
            "progressive": st.booleans(),
            "comment": st.sampled_from([b"", saved(CLEAN, "JPEG")]),  # as a thumbnail would be
        }
    ),
)
def test_jpeg_equals_pillow(shape, mode, turned, options):
    pixels = np.random.default_rng(shape).integers(256, size=shape, dtype=np.uint8)
    exif = orientation(6) if turned else b""
    content = saved(Image.fromarray(pixels).convert(mode), "JPEG", exif=exif, **options)
    expected = np.rot90(np.asarray(Image.open(io.BytesIO(content)).convert("L")), -int(turned))
    np.testing.assert_array_equal(decode_image(content, "a"), expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.9])
def test_a_truncated_file_is_named(kind, kept):
    content = saved(CLEAN.resize((64, 64)), kind)
    with pytest.raises(InputError, match=r"palm\.img is (empty|truncated|damaged)"):
        decode_image(content[: int(kept * len(content))], "palm.img")


@pytest.mark.parametrize("side", [16_100, 60_000])
def test_an_oversized_image_is_refused_by_its_header(side):
    content = bytearray(saved(CLEAN, "BMP"))
    content[18:26] = side.to_bytes(4, "little") * 2
    with pytest.raises(InputError, match="256 megapixels"):
        decode_image(bytes(content), "a")


def test_colour_whose_bits_would_be_lost_is_refused():
    with pytest.raises(InputError, match="16-bit colour"):
        decode_image(tiff(np.dstack([WIDE * 16] * 3), "rgb"), "a")


def test_pages_and_nan_are_refused():
    with pytest.raises(InputError, match="2 pages"):
        decode_image(saved(CLEAN, "TIFF", save_all=True, append_images=[CLEAN]), "a")
    with pytest.raises(InputError, match="NaN"):
        decode_image(saved(Image.fromarray(np.full((4, 4), np.nan, np.float32)), "TIFF"), "a")


RAMPS = np.dstack([*np.mgrid[:64, :96] * 2, np.full((64, 96), 200)]).astype(np.uint8)


def heic(image, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, quality=95, **options)
    return file.getvalue()


@pytest.mark.parametrize("save", [heic, lambda image, **options: saved(image, "AVIF", **options)])
def test_heic_and_avif_are_read_upright(save):
    content = save(Image.fromarray(np.rot90(RAMPS)), exif=orientation(6).tobytes())
    np.testing.assert_allclose(decode_image(content, "a", photo_side=64), RAMPS, atol=8)
    np.testing.assert_allclose(decode_image(content, "a"), decoding.to_grey(RAMPS), atol=4)


def test_heic_names_its_extra(monkeypatch):
    content = heic(Image.fromarray(RAMPS))
    decoding._register_heic.cache_clear()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match=r"a\.heic is a HEIC photo.*\[heic\]"):
        decode_image(content, "a.heic")


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_photo_keeps_its_colour_and_shrinks_no_further_than_asked(kind):
    photo = decode_image(saved(Image.fromarray(RAMPS), kind), "a", photo_side=30)
    np.testing.assert_allclose(photo, RAMPS[::2, ::2], atol=8)
    assert decode_image(saved(CLEAN, kind), "a", photo_side=30).shape == GREY.shape


def test_a_photo_of_200_megapixels_is_read_and_pillows_limit_is_left_as_it_was():
    limit, content = Image.MAX_IMAGE_PIXELS, saved(Image.new("L", (16320, 12240), 90), "JPEG")
    photo = decode_image(content, "a", decoding.PHOTO_SIDE)
    assert (photo.shape, photo[0, 0], Image.MAX_IMAGE_PIXELS) == ((1530, 2040), 90, limit)

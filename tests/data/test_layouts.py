import pytest

from rsmdask import InputError
from rsmdask.data.catalog import arrange
from rsmdask.data.files import ImageFile
from rsmdask.data.patterns import apply_pattern
from rsmdask.data.recognition import recognise


def read(names, *, pattern=None, above="/data", roi=False):
    """Each file's "palm session band" in the data set's order, and the catalog."""
    files = [ImageFile(name, name) for name in sorted(names)]
    if pattern:
        catalog = apply_pattern(pattern, files, {})
    else:
        catalog = recognise(files, {}, above=above, roi=roi)
    samples, labels = arrange(catalog.entries)
    found = [
        (file.name, f"{palm} {session} {band}")
        for sample, palm, session in zip(samples, labels["palm"], labels["session"], strict=True)
        for file, band in zip(sample, labels["band"], strict=True)
        if file
    ]
    return found, catalog


LAYOUTS = [
    (
        "PolyU Multispectral",
        {
            "Red/0001/1_02.jpg": "0001 1 Red",
            "NIR/0001/1_02.jpg": "0001 1 NIR",
            "NIR/0001/2_01.JPG": "0001 2 NIR",
        },
    ),
    (
        "PolyU Multispectral",
        {
            "Multispectral_B/001/1_01_s.bmp": "001 1 Blue",
            "Multispectral_I/001/1_01_s.bmp": "001 1 NIR",
        },
    ),
    ("PolyU Multispectral", {"ROI Database/Red/0002/2_06_s.jpg": "0002 2 Red"}),
    ("PolyU II", {"PolyU_001_F_09.bmp": "001 1 gray", "PolyU_001_S_01.bmp": "001 2 gray"}),
    (
        "PolyU II",
        {"P_S_2_2.bmp": "2 2 gray", "P_S_2_10.bmp": "2 2 gray", "P_F_10_1.bmp": "10 1 gray"},
    ),
    ("PolyU II", {"PolyU_00_1.jpg": "00 1 gray", "PolyU_01_1.jpg": "01 1 gray"}),
    ("COEP", {"IMG_001 (1).JPG": "001 1 gray", "IMG_002 (1).JPG": "002 1 gray"}),
    ("COEP", {"001_IMG__ (1).JPG": "001 1 gray", "001_IMG__ (2).JPG": "001 1 gray"}),
    (
        "VERA",
        {
            "raw/001-M/01/001_L_1_1.png": "001_L 1 gray",
            "raw/001-M/02/001_L_2_1.png": "001_L 2 gray",
        },
    ),
    ("PolyU 2D+3D", {"Sub2D_I_4_0.bmp": "4 1 gray", "Sub2D_II_4_0.bmp": "4 2 gray"}),
    (
        "CASIA Multispectral",
        {
            "001_l_460_03.jpg": "001_L 1 460",
            "001_l_WHT_03.jpg": "001_L 1 WHT",
            "001_r_460_04.jpg": "001_R 2 460",
        },
    ),
    (
        "CASIA Palmprint",
        {"0001/0001_m_l_01.jpg": "0001_L 1 gray", "0001/0001_m_r_01.jpg": "0001_R 1 gray"},
    ),
    ("IITD", {"Left  Hand/001_1.jpg": "001_L 1 gray", "Right Hand/001_1.jpg": "001_R 1 gray"}),
    (
        "IITD",
        {"Segmented/Left/001_1.bmp": "001_L 1 gray", "Segmented/Right/001_1.bmp": "001_R 1 gray"},
    ),
    (
        "Tongji",
        {
            "session1/00010.bmp": "0001 1 gray",
            "session2/00001.bmp": "0001 2 gray",
            "session1/00011.tiff": "0002 1 gray",
        },
    ),
    (
        "VERA",
        {"roi/001-M/001_L_1_5.png": "001_L 1 gray", "roi/001-M/001_L_2_1.png": "001_L 2 gray"},
    ),
    (
        "a folder per palm",
        {
            "p2/a 2.png": "p2 1 gray",
            "p2/a 10.png": "p2 1 gray",
            "p10/1.png": "p10 1 gray",
            "张 三/1.png": "张 三 1 gray",
        },
    ),
]


@pytest.mark.parametrize("wrapper", ["", "my download/v1/"])
@pytest.mark.parametrize(("layout", "files"), LAYOUTS)
def test_layouts(layout, files, wrapper):
    expected = [(wrapper + name, labels) for name, labels in files.items()]
    found, catalog = read([name for name, _ in expected])
    assert (catalog.layout, found, catalog.skipped) == (layout, expected, {})


def test_the_source_itself_may_name_the_band():
    assert read(["0001/2_01.jpg"], above="/data/NIR")[0] == [("0001/2_01.jpg", "0001 2 NIR")]


@pytest.mark.parametrize(
    ("whole", "cut"),
    [
        ("Left Hand/001_1.jpg", "Segmented/Left/001_1.bmp"),
        ("raw/001-F/001_R_1_1.png", "roi/001-F/001_R_1_1.png"),
        ("Red/0001/1_01.jpg", "ROI Database/Red/0001/1_01_s.jpg"),
    ],
)
def test_a_download_with_hands_and_rois(whole, cut):
    for roi, used, skipped in ((True, whole, cut), (False, cut, whole)):
        found, catalog = read([whole, cut], roi=roi)
        assert [name for name, _ in found] == [used]
        assert list(catalog.skipped.values()) == [[skipped]]


@pytest.mark.parametrize("names", [["a/1.png", "b/1.png"], ["P_F_1_1.bmp", "P_F_2_1.bmp"]])
def test_a_stray_image_is_skipped_and_reported(names):
    found, catalog = read([*names, "overview.png"])
    assert [name for name, _ in found] == names
    assert list(catalog.skipped.values()) == [["overview.png"]]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("1_1.png 1_2.png 2_1.png", "which palm"),
        ("all/1_1.png all/2_1.png", "which palm"),
        ("train/a_1.png test/a_2.png", "which palm"),
        ("session1/1.png session2/1.png", "does not look like one palm"),
        ("Left/1_1.png Right/1_1.png", "does not look like one palm"),
        ("ann/x/1.png ann/y/1.png bob/x/1.png bob/y/1.png", "which folder"),
        ("ann/1.png bob/1.png bob/old/1.png cy/1.png", "which folder"),
        ("ann/1.png bob/1.png cy/1.png cy/x/1.png cy/y/1.png cy/z/1.png cy/w/1.png", "which"),
        ("ann/left1.png ann/right1.png bob/left1.png", "different hands"),
        ("ann/1_red.png ann/1_nir.png bob/1_red.png", "different bands"),
        ("ann/x_01.png ann/y_01.png ann/y_01.bmp bob/1.png P_F_1_1.bmp 1_m_l_1.jpg", "two layouts"),
        ("a/P_F_1_1.bmp b/P_F_1_01.bmp", "the same palm, capture session, shot"),
        ("a/1_f_l_1.jpg a/2_f_l_1.jpg b/3.jpg b/4.jpg c/5.jpg", "CASIA Palmprint"),
        ("s/001_1.png s/002_1.png t/001_2.png t/002_2.png", "different palms"),
        ("a/p1_1.png a/p1_2.png a/p2_1.png a/p2_2.png b/p3_1.png b/p3_2.png", "'p{palm:d}_\\*'"),
        ("1/1_1.png 1/2_2.png 2/2_1.png 3/3_1.png 4/4_1.png", "1/1_1.png and 1/2_2.png"),
        ("fold1/a.png fold2/b.png", "does not look like one palm"),
        ("TrainingSet/a.png other/b.png", "does not look like one palm"),
    ],
)
def test_identities_are_never_guessed(names, message):
    with pytest.raises(InputError, match=message):
        read(names.split())


@pytest.mark.parametrize(
    "names",
    [
        "1_01.jpg 1_02.jpg 2_01.jpg 2_02.jpg",
        "IMG_20240301_101500.jpg IMG_20250301_101500.jpg",
        "2024-03-01_1.png 2024-03-01_2.png 2025-03-01_1.png 2025-03-01_2.png",
        "s1_1.png s1_2.png s2_1.png s2_2.png s3_1.png s3_2.png s4_1.png s4_2.png",
    ],
)
def test_sessions_and_dates_in_file_names_are_not_taken_for_palms(names):
    palms = ["Testa", "Val Jones", "ann"]
    catalog = read([f"{palm}/{name}" for palm in palms for name in names.split()])[1]
    assert sorted({entry.palm for entry in catalog.entries}) == palms


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("{palm}_{shot}.png", {"x/a_b_2.PNG": "a_b 1 gray", "x/a_b_10.png": "a_b 1 gray"}),
        (
            "{session}\\{palm}\\*",
            {"day2/007/z.png": "007 2 gray", "day10/007/a.png": "007 10 gray"},
        ),
        (
            "{person}/{hand}/*.*",
            {"ann/left/1.png": "ann_L 1 gray", "ann/Right/1.png": "ann_R 1 gray"},
        ),
        ("{palm}_{hand}{shot}", {"1_l1.png": "1_L 1 gray", "1_r1.png": "1_R 1 gray"}),
        ("{palm:3}{shot}", {"00112.png": "001 1 gray"}),
        ("{palm:d}_*", {"7_a_b.png": "7 1 gray"}),
        ("{palm}/{palm} ({session})", {"a+/a+ (F).png": "a+ 1 gray", "a+/a+ (S).png": "a+ 2 gray"}),
        (
            "{band}/{palm}/*",
            {"Red/a/1.png": "a 1 Red", "NIR/a/1.png": "a 1 NIR", "Red/a/2.png": "a 1 Red"},
        ),
    ],
)
def test_patterns(pattern, files):
    assert read(files, pattern=pattern)[0] == list(files.items())


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{id}_{shot}", "is no field"),
        ("{palm", "is no field"),
        ("{person}_{shot}", "needs {palm}"),
        ("{palm}-{shot}", "matches no file"),
        ("{palm}_*", "could be '12' or '12_am'"),
        ("{palm}_{session}_{shot}", "no clear place in time"),
    ],
)
def test_bad_patterns(pattern, message):
    with pytest.raises(InputError, match=message):
        read(["12_am_3.png"], pattern=pattern)


@pytest.mark.parametrize(
    "names",
    [[f"NIR/000{palm}/1_01.jpg" for palm in "123"], [f"session1/000{tens}1.bmp" for tens in "012"]],
)
def test_consecutive_palms_are_one_persons(names):
    persons = arrange(read(names)[1].entries)[1]["person"]
    assert persons.tolist() == ["0001", "0001", "0002"]

"""Label files by their folders, one for each palm."""

import re
from collections import Counter, defaultdict

from rsmdask.data.catalog import SPECTRAL_BANDS, Catalog, Entry
from rsmdask.data.files import ImageFile, Skipped
from rsmdask.errors import InputError

NAME_THE_PALM = (
    "Say where the palm is with --pattern, such as '{palm}_{shot}.jpg', or give a manifest."
)
_NOT_A_PALM = re.compile(
    r"(train(ing)?|test(ing)?|val(id(ation)?)?|gallery|probes?|quer(y|ies)|enrol+(ed|ment)?"
    r"|session|day|visit|left|right|red|green|blue|nir|white|raw|rois?|segmented|original"
    r"|images|(fe)?male|multispectral_.)[ _-]*(\d*|hands?|set|data|images)|\d{3}nm",
    re.IGNORECASE,
)
_PADDED_PREFIX = re.compile(r"/([^\d/]*\d{3,4})[_-]\d[^/]*$")
# Words in file names that tell apart what one palm's folder must not mix.
_MARKS = {
    "hands": {"l": "L", "left": "L", "r": "R", "right": "R"},
    "bands": {band.lower(): band for band in SPECTRAL_BANDS},
}


class NoFoldersError(InputError):
    """The images are not in two or more folders, so nothing says which palm each shows."""


def folder_per_palm(files: list[ImageFile], skipped: Skipped) -> Catalog:
    """Name each image's palm after its folder, unless the folders may mean something else."""
    folders: dict[tuple[str, ...], list[ImageFile]] = defaultdict(list)
    for file in files:
        folders[tuple(file.name.split("/")[:-1])].append(file)
    parents = Counter(folder[:-1] for folder in folders if folder)
    top = max(parents, key=lambda parent: (parents[parent], len(parent)), default=())
    outside = [top[:depth] for depth in range(len(top) + 1)]
    loose = [file for folder in outside for file in folders.pop(folder, [])]
    if len(folders) < 2 or 2 * len(loose) >= len(files):
        raise NoFoldersError(
            f"Nothing says which palm {(loose or files)[0].name} shows. {NAME_THE_PALM}"
        )

    entries = []
    for folder, images in folders.items():
        if folder[:-1] != top:
            raise InputError(
                f"It is not clear which folder of {images[0].name} names the palm. Say so with "
                "--pattern, such as '{session}/{palm}/*' or '{person}/{hand}/*'."
            )
        _check_one_palm(folder[-1], images)
        entries += [Entry(file, folder[-1], shot=_stem(file)) for file in images]
    _check_names_are_shots(list(folders.values()))
    if loose:
        skipped["not in a palm's folder"] = [file.name for file in loose]
    return Catalog("a folder per palm", entries, skipped)


def _stem(file: ImageFile) -> str:
    return file.name.rpartition("/")[2].rpartition(".")[0]


def _check_one_palm(folder: str, images: list[ImageFile]) -> None:
    """Refuse a folder named like a split or a band, or whose files mix hands or bands."""
    if _NOT_A_PALM.fullmatch(folder):
        raise InputError(
            f"The folder {folder!r} does not look like one palm. If it is, add --pattern "
            f"'{{palm}}/*'.\n{NAME_THE_PALM}"
        )
    names = " ".join(map(_stem, images))
    words = set(re.findall(r"[a-z]+", names.lower()))
    for kind, marks in _MARKS.items():
        if len({marks[word] for word in words & marks.keys()}) > 1:
            raise InputError(
                f"The file names in the folder {folder!r} speak of different {kind}. "
                f"Name the fields with --pattern, using {{{kind[:-1]}}}, or give a manifest."
            )


def _check_names_are_shots(folders: list[list[ImageFile]]) -> None:
    """Refuse a few folders that each hold 001_1, 002_1, ...: those numbers may be the palms."""
    leading = [
        {match[1] for file in images if (match := _PADDED_PREFIX.search(file.name))}
        for images in folders
    ]
    if min(map(len, leading)) >= len(folders):
        raise InputError(
            f"Names such as {folders[0][0].name} may be of different palms in one folder. If each "
            "folder is one palm, add --pattern '{palm}/*'; if not, such as '{palm}_{shot}'."
        )

"""Read palms, bands and capture sessions from the names that collectors give their files."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from rsmdask.data.catalog import SPECTRAL_BANDS, Catalog, Entry, spread
from rsmdask.data.files import ImageFile, Skipped
from rsmdask.errors import InputError

Fields = dict[str, str]


@dataclass(frozen=True)
class Layout:
    """``expression`` matches the end of a path without its extension, in any case.

    Its groups are fields of `Entry`, which ``translate`` may rewrite. Where a download holds
    both whole hands and ROIs, the group ``cut`` matches in the ROIs' paths.
    """

    name: str
    expression: str
    translate: Callable[[Fields], Fields] = lambda fields: {}

    def matcher(self) -> Callable[[str], re.Match[str] | None]:
        return re.compile(rf"/(?:{self.expression})\.\w+$", re.IGNORECASE).search


_POLYU_BANDS = {band.upper(): band for band in SPECTRAL_BANDS}
_POLYU_BANDS |= dict(zip("RGBI", SPECTRAL_BANDS, strict=True))


def _owner(palm: str) -> Fields:
    """Palms 1 and 2, 3 and 4, ... mirror each other: they are one person's."""
    return {"person": f"{(int(palm) + 1) // 2:04d}"}


def _polyu_multispectral(fields: Fields) -> Fields:
    return {"band": _POLYU_BANDS[fields["band"].upper()]} | _owner(fields["palm"])


def _tongji(fields: Fields) -> Fields:
    palm = f"{(int(fields['shot']) - 1) // 10 + 1:04d}"
    return {"palm": palm} | _owner(palm)


def _casia_multispectral(fields: Fields) -> Fields:
    return {"band": fields["band"].upper(), "session": str((int(fields["shot"]) + 2) // 3)}


def _second_session_is(mark: str) -> Callable[[Fields], Fields]:
    return lambda fields: {"session": "2" if fields["session"].upper() == mark else "1"}


LAYOUTS = (
    Layout(
        "PolyU Multispectral",
        r"(?:Multispectral_)?(?P<band>Red|Green|Blue|NIR|(?<=_)[RGBI])"
        r"/(?P<palm>\d+)/(?P<session>[12])_(?P<shot>\d+)(?P<cut>_s)?",
        _polyu_multispectral,
    ),
    Layout(
        "PolyU II",
        r"PolyU_(?P<palm>\d+)_(?P<session>[FS])_(?P<shot>\d+)",
        _second_session_is("S"),
    ),
    Layout("PolyU II", r"P_(?P<session>[FS])_(?P<palm>\d+)_(?P<shot>\d+)", _second_session_is("S")),
    Layout(
        "PolyU 2D+3D",
        r"Sub2D_(?P<session>II?)_(?P<palm>\d+)_(?P<shot>\d+)",
        _second_session_is("II"),
    ),
    Layout(
        "CASIA Multispectral",
        r"(?P<person>\d+)_(?P<hand>[lr])_(?P<band>460|630|700|850|940|WHT)_(?P<shot>\d+)",
        _casia_multispectral,
    ),
    Layout("CASIA Palmprint", r"(?P<person>\d+)_[mf]_(?P<hand>[lr])_(?P<shot>\d+)"),
    Layout(
        "IITD",
        r"(?P<cut>Segmented/)?(?P<hand>Left|Right)(?(cut)|[ _]+Hand)/(?P<person>\d+)_(?P<shot>\d+)",
    ),
    Layout("Tongji", r"session(?P<session>[12])/(?P<shot>(?!0{5})\d{5})", _tongji),
    Layout(
        "VERA",
        r"(?P<cut>roi/)?(?P<person>\d+)-[MF]/(?P=person)_(?P<hand>[LR])"
        r"_(?P<session>\d+)_(?P<shot>\d+)",
    ),
)

_CURE = "Say where the palm is with --pattern, such as '{palm}_{shot}.jpg', or give a manifest."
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


def recognise(files: list[ImageFile], skipped: Skipped, *, above: str, roi: bool) -> Catalog:
    """Label ``files`` by the layout that most of them follow, or else as a folder per palm.

    ``above`` is the source's own path, which may name the band or the hand. ``roi`` chooses the
    whole hands of a download that also holds ROIs.
    """
    paths = [f"{above}/{file.name}" for file in spread(files, 500)]
    counts = {layout: sum(map(bool, map(layout.matcher(), paths))) for layout in LAYOUTS}
    found = [layout for layout, count in counts.items() if count]
    if len(found) > 1:
        raise InputError(
            f"The files follow two layouts, {found[0].name} and {found[1].name}. "
            "Ingest each on its own, or choose files with --pattern."
        )
    if not found:
        return folder_per_palm(files, skipped)
    if 2 * counts[found[0]] <= len(paths):
        raise InputError(f"Only some of the files are named as in {found[0].name}. {_CURE}")
    return _by_layout(found[0], files, skipped, above, roi)


def _by_layout(
    layout: Layout, files: list[ImageFile], skipped: Skipped, above: str, roi: bool
) -> Catalog:
    match = layout.matcher()
    folders = "/" + "/".join(above.split("/")[-2:])
    whole: list[Entry] = []
    cut: list[Entry] = []
    for file in files:
        if found := match(f"{folders}/{file.name}"):
            fields = found.groupdict()
            entries = cut if fields.pop("cut", None) else whole
            entries.append(Entry(file, **fields | layout.translate(fields)))
        else:
            skipped.setdefault(f"not named as in {layout.name}", []).append(file.name)
    if whole and cut:
        reason = "an ROI, and --roi cuts its own" if roi else "a whole hand, which --roi would use"
        skipped[reason] = [entry.picture.name for entry in (cut if roi else whole)]
        return Catalog(layout.name, whole if roi else cut, skipped)
    return Catalog(layout.name, whole or cut, skipped)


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
        raise InputError(f"Nothing says which palm {(loose or files)[0].name} shows. {_CURE}")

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
    if _NOT_A_PALM.fullmatch(folder):
        raise InputError(
            f"The folder {folder!r} does not look like one palm. If it is, add --pattern "
            f"'{{palm}}/*'.\n{_CURE}"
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

"""Label files by their folders, one for each palm."""

import re
from collections import Counter, defaultdict

from rsmdask.data.catalog import SPECTRAL_BANDS, Catalog, Entry
from rsmdask.data.files import ImageFile, Skipped
from rsmdask.data.fixed_splits import Folders, folders_of, split_depth
from rsmdask.data.patterns import apply_pattern
from rsmdask.data.splits import split_named
from rsmdask.errors import InputError

_NOT_A_PALM = re.compile(
    r"(session|day|visit|left|right|red|green|blue|nir|white|raw|rois?|segmented|original"
    r"|images|fold|split|set|batch|(un)?known|(un)?seen|database|(fe)?male"
    r"|multispectral_.)[ _-]*(\d*|hands?|set|data|images)|\d{3}nm",
    re.IGNORECASE,
)
# A name such as 001_2, p7-b3 or ann_1: a label that may be a palm's, and a number for the shot.
_LABEL_AND_SHOT = re.compile(r"(\D*?\d{1,5}|[^\W\d_]+)([\W_]+)(.*\d.*)")
_DATE_OR_SESSION = re.compile(r"\D*(19|20)\d\d|(s|sess?|session|day|visit)[ _-]*\d+", re.I)
_PADDED = re.compile(r"\D*\d{3,4}")
# Words in file names that tell apart what one palm's folder must not mix.
_MARKS = {
    "hands": {"l": "L", "left": "L", "r": "R", "right": "R"},
    "bands": {band.lower(): band for band in SPECTRAL_BANDS},
}


class NoFoldersError(InputError):
    """The images are not in two or more folders, so nothing says which palm each shows."""


def folder_per_palm(files: list[ImageFile], skipped: Skipped, fewest_palms: int = 2) -> Catalog:
    """Name each image's palm after its folder, unless the folders may mean something else."""
    paths = [folders_of(file.name) for file in files]
    if (depth := split_depth(paths)) is not None:
        paths = [path[:depth] + path[depth + 1 :] for path in paths]
    folders: dict[Folders, list[ImageFile]] = defaultdict(list)
    for path, file in zip(paths, files, strict=True):
        folders[path].append(file)
    parents = Counter(folder[:-1] for folder in folders if folder)
    top = max(parents, key=lambda parent: (parents[parent], len(parent)), default=())
    outside = [top[:depth] for depth in range(len(top) + 1)]
    loose = [file for folder in outside for file in folders.pop(folder, [])]
    if len(folders) < fewest_palms or 2 * len(loose) >= len(files):
        raise NoFoldersError(
            f"Nothing says which palm {(loose or files)[0].name} shows. {name_the_palm(files)}"
        )

    entries = []
    for folder, images in folders.items():
        if folder[:-1] != top:
            raise InputError(
                f"It is not clear which folder of {images[0].name} names the palm. Say so with "
                "--pattern, such as '{session}/{palm}/*' or '{person}/{hand}/*'."
            )
        _check_hands_and_bands(folder[-1], images)
        entries += [Entry(file, folder[-1], shot=_stem(file)) for file in images]
    by_name = {folder[-1]: images for folder, images in folders.items()}
    if doubt := _folder_named_otherwise(list(by_name)) or _folder_of_several_palms(by_name):
        raise InputError(
            f"{doubt} If it is one, add --pattern '{{palm}}/*'.\n{name_the_palm(files)}"
        )
    if loose:
        skipped["not in a palm's folder"] = [file.name for file in loose]
    return Catalog("a folder per palm", entries, skipped)


def name_the_palm(files: list[ImageFile]) -> str:
    """Advice for files of unknown palms, with a pattern that reads their names if one is found."""
    pattern = "{palm}_{shot}.jpg"
    if names := [match for file in files if (match := _LABEL_AND_SHOT.fullmatch(_stem(file)))]:
        label, separator, _ = names[0].groups()
        prefixes = Counter(match[1].rstrip("0123456789") for match in names)
        prefix = prefixes.most_common(1)[0][0]
        guess = (
            f"{prefix}{{palm:d}}{separator}*" if label[-1].isdigit() else f"{{palm}}{separator}*"
        )
        try:
            palms = Counter(entry.palm for entry in apply_pattern(guess, files, {}).entries)
        except InputError:
            palms = Counter()
        if 1 < len(palms) < palms.total() and 2 * palms.total() > len(files):
            return (
                f"If the file names hold the palm, add --pattern '{guess}', which reads "
                f"{len(palms):,} palms. Or give a manifest."
            )
    return f"Say where the palm is with --pattern, such as '{pattern}', or give a manifest."


def _stem(file: ImageFile) -> str:
    return file.name.rpartition("/")[2].rpartition(".")[0]


def _check_hands_and_bands(folder: str, images: list[ImageFile]) -> None:
    words = set(re.findall(r"[a-z]+", " ".join(map(_stem, images)).lower()))
    for kind, marks in _MARKS.items():
        if len({marks[word] for word in words & marks.keys()}) > 1:
            raise InputError(
                f"The file names in the folder {folder!r} speak of different {kind}. "
                f"Name the fields with --pattern, using {{{kind[:-1]}}}, or give a manifest."
            )


def _folder_named_otherwise(folders: list[str]) -> str | None:
    """A doubt about a folder that is named like a split, a band or a capture session."""
    # Val Jones is a person, unless the next folder is train_a.
    is_split = len(set(map(split_named, folders)) - {None}) > 1
    for folder in folders:
        if _NOT_A_PALM.fullmatch(folder) or split_named(folder, alone=not is_split):
            return f"The folder {folder!r} does not look like one palm."
    return None


def _folder_of_several_palms(folders: dict[str, list[ImageFile]]) -> str | None:
    """A doubt about a folder whose file names, such as 001_1 and 002_1, seem to be of two palms."""
    labels: dict[str, dict[str, str]] = {folder: {} for folder in folders}  # with a file of each
    shots = defaultdict(set)
    for folder, images in folders.items():
        for file in images:
            match = _LABEL_AND_SHOT.fullmatch(_stem(file).casefold())
            if match and not _DATE_OR_SESSION.fullmatch(match[1]):
                labels[folder].setdefault(match[1], file.name)
                shots[match[1]].add(match[3])
    homes = Counter(label for found in labels.values() for label in found)
    own = {label for found in labels.values() if len(found) == 1 for label in found}
    are_batches = homes.total() < 1.5 * len(homes)  # few labels are in two folders
    have_own_labels = 2 * len(own) >= len(folders) > 2
    for folder, found in labels.items():
        repeated = [label for label in found if len(shots[label]) > 1]
        padded = [label for label in found if _PADDED.fullmatch(label)]
        if len(repeated) > max(2, len(folders)):  # as where the folders are capture sessions
            suspects = repeated
        elif len(padded) >= len(folders) and min(homes[label] for label in padded) > 1:
            suspects = padded
        elif have_own_labels and not own.isdisjoint(found):  # a file in the wrong folder
            suspects = [label for label in found if label in own or homes[label] == 1]
        elif len(folders) == 1:  # where 1_01 and 2_01 are more likely two capture sessions
            suspects = [label for label in repeated if len(label) > 1 and label[-1].isdigit()]
        else:
            suspects = [label for label in repeated if are_batches and label[-1].isdigit()]
        if len(suspects) > 1:
            return (
                f"{found[suspects[0]]} and {found[suspects[1]]} may be of different palms, so the "
                f"folder {folder!r} does not look like one palm."
            )
    return None

"""Find the layout that a source's file names follow, and label the files by it."""

from rsmdask.data import layouts
from rsmdask.data.catalog import Catalog, Entry, evenly_spaced
from rsmdask.data.files import ImageFile, Skipped
from rsmdask.data.folders import folder_per_palm, name_the_palm
from rsmdask.data.patterns import fields_of
from rsmdask.errors import InputError

_TRIED_FILES = 500


def recognise(files: list[ImageFile], skipped: Skipped, *, above: str, roi: bool) -> Catalog:
    """Label ``files`` by the layout that most of them follow, or else as a folder per palm.

    ``above`` is the source's own path, which may name the band or the hand. ``roi`` chooses the
    whole hands of a download that also holds ROIs.
    """
    prefix = "/".join(["", *above.split("/")[-2:], ""])
    paths = [prefix + file.name for file in evenly_spaced(files, _TRIED_FILES)]
    counts = {each: sum(map(bool, map(each.regex.search, paths))) for each in layouts.LAYOUTS}
    found = [layout for layout, count in counts.items() if count]
    if len(found) > 1:
        raise InputError(
            f"The files follow two layouts, {found[0].name} and {found[1].name}. "
            "Ingest each on its own, or choose files with --pattern."
        )
    if not found:
        return folder_per_palm(files, skipped)
    if 2 * counts[found[0]] <= len(paths):
        raise InputError(f"Only some files are named as in {found[0].name}. {name_the_palm(files)}")
    return _by_layout(found[0], files, skipped, prefix, roi)


def _by_layout(
    layout: layouts.Layout, files: list[ImageFile], skipped: Skipped, prefix: str, roi: bool
) -> Catalog:
    whole: list[Entry] = []
    cut: list[Entry] = []
    for file in files:
        if match := layout.regex.search(prefix + file.name):
            fields = fields_of(match)
            entries = cut if fields.pop("cut", None) else whole
            entries.append(Entry(file, **fields | layout.translate(fields)))
        else:
            skipped.setdefault(f"not named as in {layout.name}", []).append(file.name)
    if whole and cut:
        reason = "an ROI, and --roi cuts its own" if roi else "a whole hand, which --roi would use"
        skipped[reason] = [entry.picture.name for entry in (cut if roi else whole)]
        return Catalog(layout.name, whole if roi else cut, skipped)
    return Catalog(layout.name, whole or cut, skipped)

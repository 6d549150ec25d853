"""What a contributor does to add a layout: one `Layout`, and its place in `LAYOUTS`."""

from rsmdask.data import layouts
from rsmdask.data.layouts import Layout

# Invented: subj07/hand0/cam850/any name.png, with an optional retake2/ above the file.
ACME = Layout(
    "Acme",
    r"subj(?P<person>\d+)/hand(?P<hand>[01])/cam(?P<band>\d+)/(?:retake(?P<session>\d)/)?[^/]+",
    lambda fields: {"hand": "LR"[int(fields["hand"])]},
)


def test_one_line_adds_a_layout(source, monkeypatch):
    monkeypatch.setattr(layouts, "LAYOUTS", [*layouts.LAYOUTS, ACME])
    names = ["0/cam{}/b 2.png", "0/cam{}/b 10.png", "0/cam{}/retake2/a.png", "1/cam{}/a.png"]
    files = [[f"subj07/hand{name.format(band)}" for band in (850, 940)] for name in names]
    dataset = source.add(*(file for sample in files for file in sample)).ingest()
    assert dataset.attrs["layout"] == "Acme"
    assert dataset.file.values.tolist() == files
    assert dataset.palm.values.tolist() == ["07_L", "07_L", "07_L", "07_R"]
    assert dataset.session.values.tolist() == [1, 1, 2, 1]
    assert dataset.band.values.tolist() == ["850", "940"]

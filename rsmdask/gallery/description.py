"""What a gallery holds, for people. It needs none of the method's code."""

import html
from pathlib import Path
from typing import Any

from rsmdask.gallery.snapshot import Contents
from rsmdask.gallery.thresholds import FPIR, Tail
from rsmdask.storage.galleries import KIND, Manifest
from rsmdask.storage.parts import Part


def described(folder: Path, manifest: Manifest, check: bool) -> dict[str, Any]:
    """JSON values. With ``check``, every file is read and verified."""
    contents, intake = Contents.of(folder, manifest), manifest["intake"]
    parts = [Part(folder / manifest[name]) for name in ("model", "training_part") if manifest[name]]
    parts += [segment.part for segment in contents.segments]
    for part in parts if check else ():
        part.read_all()
    return {
        "kind": KIND,
        "palms": contents.palm_count,
        "samples": contents.size,
        "segments": len(contents.segments),
        "bytes": sum(file.st_size for part in parts for file in part.files().values()),
        "method": intake["method"],
        "options": intake["options"],
        "band": intake["band"],
        "rows": intake["shape"][0],
        "cols": intake["shape"][1],
        "roi": intake["roi_size"] is not None,
        "training": manifest["training"],
        "fpir": FPIR,
        "threshold": Tail(**manifest["strangers"]).threshold(FPIR, contents.size),
    }


def html_table(folder: Path, description: dict[str, Any]) -> str:
    """For a notebook."""
    rows = []
    for name, value in description.items():
        if isinstance(value, dict):
            value = ", ".join(f"{key}={each}" for key, each in value.items())
        text = html.escape(f"{value:.3g}" if isinstance(value, float) else str(value))
        rows.append(f"<tr><th>{name}</th><td style='text-align: left'>{text}</td></tr>")
    return f"<table><caption>{html.escape(str(folder))}</caption>{''.join(rows)}</table>"

"""What is to be scored: recordings matched by name, and what a manifest says about them."""

from dataclasses import dataclass, field
from pathlib import Path

from ..data.pairs import by_name
from ..data.scene_list import unique_rows
from ..errors import InputError
from ..io.tables import read_table

NOISY, CLEAN = "noisy", "clean"


@dataclass(frozen=True)
class Item:
    """``files`` has the candidates for ``clean``, ``noisy`` and each outside system."""

    id: str
    files: dict[str, list[Path]]
    columns: dict[str, str] = field(default_factory=dict)

    def file(self, system: str) -> Path:
        found = self.files[system]
        if len(found) != 1:
            raise InputError(f"{'more than one' if found else 'no'} {system} file of this name")
        return found[0]


def find_items(folders: dict[str, Path], manifest: Path | None) -> list[Item]:
    """A manifest has ``noisy`` and ``clean`` paths, or an ``id`` that names the folders' files."""
    listings = {system: by_name(folder) for system, folder in folders.items()}
    needed = [system for system in (NOISY, CLEAN) if system not in folders]
    if manifest is None:
        if needed:
            raise InputError("give --noisy and --clean, or a --manifest with those columns")
        names = sorted({name for listing in listings.values() for name in listing})
        return [
            Item(name, {s: listing.get(name, []) for s, listing in listings.items()})
            for name in names
        ]
    rows = read_table(manifest, needed or ["id"])
    for row in rows:
        if not row.text("id"):
            if not (path := row.path(NOISY, Path())):
                raise row.fault("id is empty")
            row.cells["id"] = path.stem
    items = []
    for row in unique_rows(rows):
        files = {system: listing.get(row.text("id"), []) for system, listing in listings.items()}
        files |= {s: [path] if (path := row.path(s, manifest.parent)) else [] for s in needed}
        columns = {key: cell for key, cell in row.cells.items() if key not in ("id", NOISY, CLEAN)}
        if row.text("snr_db"):  # So that 5, 5.0 and 5,0 are one group.
            columns["snr_db"] = f"{row.number('snr_db'):g}"
        items.append(Item(row.text("id"), files, columns))
    return items

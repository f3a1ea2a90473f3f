"""Find the runs in a folder, a file or pong's file map."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from unswitch.core.errors import InputError
from unswitch.draws.text import read_lines
from unswitch.runs.ensemble import ancestry_files
from unswitch.runs.ensemble.run import Run
from unswitch.runs.ensemble.tables import read_run_table

# What `Consensus.write` puts in its folder.
ALIGNED, MEANS, INDEX = "aligned", "modes", "runs.csv"

_READERS = {
    (".q", ".meanq", ".qopt"): ancestry_files.read_q,
    (".indivq", "indfile"): ancestry_files.read_indfile,
    ("_f",): ancestry_files.read_structure,
}
_ANCESTRY_ENDINGS = tuple(ending for endings in _READERS for ending in endings)
_TABLE_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_COMPANION_ENDINGS = (".p", ".meanp", ".varp", ".varq", ".log", ".q_se", ".q_bias")
_MAP_LINE = re.compile(r"([^\t]+)\t+\s*(\d+)\s*\t+([^\t]*[^\t\d.eE+\s-][^\t]*?)\s*")  # id, K, path


def _in_natural_order(path: Path) -> list[str | int]:
    """So that run2 comes before run10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]


def _files_under(folder: Path) -> list[Path]:
    """Every file but the hidden ones, and those in a folder that a consensus was written to."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        written = (ALIGNED, MEANS, INDEX) if {ALIGNED, MEANS} <= set(folders) else ()
        folders[:] = [name for name in folders if name[0] != "." and name not in written]
        found += [Path(parent, name) for name in names if name[0] != "." and name not in written]
    return sorted(found, key=_in_natural_order)


@dataclass
class Reader:
    """Reads runs, and keeps the names of the files that it passed over."""

    decimal: str | None
    encoding: str | None
    other_inputs: list[Path]  # such as the file of populations
    strays: list[Path] = field(default_factory=list)

    def read(self, path: Path) -> list[Run]:
        return self._folder(path) if path.is_dir() else self._file(path)

    def _folder(self, folder: Path) -> list[Run]:
        """The ancestry programs' files; with none, the tables; with none of those, every file."""
        others = {path.resolve() for path in self.other_inputs}
        files = [
            path
            for path in _files_under(folder)
            if path.resolve() not in others and not path.name.lower().endswith(_COMPANION_ENDINGS)
        ]
        for endings in (_ANCESTRY_ENDINGS, _TABLE_ENDINGS, ""):
            if chosen := dict.fromkeys(p for p in files if p.name.lower().endswith(endings)):
                self.strays += [path for path in files if path not in chosen]
                return [run for path in chosen for run in self._file(path)]
        raise InputError(f"There are no runs in {folder}. Give the folder that holds them.")

    def _file(self, path: Path) -> list[Run]:
        """A file's name gives its format, or else its contents do."""
        name = path.name.lower()
        if name.endswith((*_TABLE_ENDINGS, ".xlsx", ".parquet")):
            return [read_run_table(path, self.decimal, self.encoding)]
        lines = read_lines(path, self.encoding)
        if ancestry_files.INDIVIDUAL.match(next(filter(str.strip, lines), "")):
            return ancestry_files.read_indfile(path, lines, self.encoding)
        for endings, reader in _READERS.items():
            if name.endswith(endings):
                return reader(path, lines, self.encoding)
        filled = [line for line in lines if line.strip() and not line.startswith("#")]
        if any(ancestry_files.ANCESTRY_HEADING in line for line in filled):
            return ancestry_files.read_structure(path, lines, self.encoding)
        entries = [entry for line in filled if (entry := _MAP_LINE.fullmatch(line))]
        if filled and len(entries) == len(filled):
            return [self._mapped(path, *entry.groups()) for entry in entries]
        return [read_run_table(path, self.decimal, self.encoding)]

    def _mapped(self, file_map: Path, name: str, k: str, relative: str) -> Run:
        path = file_map.parent / relative
        lines = read_lines(path, self.encoding)
        is_indfile = ancestry_files.INDIVIDUAL.match(lines[0])
        reader = ancestry_files.read_indfile if is_indfile else ancestry_files.read_q
        run, *more = reader(path, lines, self.encoding)
        if more or run.k != int(k):
            held = "several runs" if more else f"{run.k} columns"
            raise InputError(f"{file_map} lists one run with K={k}, and {path} has {held}.")
        self.other_inputs.append(file_map)
        return replace(run, name=name.strip())

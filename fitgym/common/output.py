"""The folder that a command writes to.

It lists its own files and touches no others, admits one run at a time, and replaces one whole run by another.
Its records are in the subfolder `.fitgym`, with a part for each command.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fitgym.common.output_version_1 import unlisted_files
from fitgym.common.storage import PathLike, replacing

RECORDS = ".fitgym"
_VERSION = 2
_GROWING = ""  # In place of a checksum, for a file that is written during the run.
_ADVICE = "choose another --out, or add --overwrite"


class OutputFolder:
    """Write a run's files to `staging`, and then `publish` them. What is kept in `work` outlasts an interruption."""

    def __init__(self, path: Path, command: str) -> None:
        self.path = path
        self._home = path / RECORDS / command
        self.staging = self._home / "staging"
        self.work = self._home / "work"
        self.scratch = self._home / "scratch"
        self._record = _read_record(path, command)
        self._finish_publishing()
        for folder in (self.staging, self.scratch):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)

    @property
    def _files(self) -> dict[str, str]:
        files: dict[str, str] = self._record["files"]
        return files

    def owns(self, path: Path) -> bool:
        return any(path.resolve() == (self.path / name).resolve() for name in self._files)

    def is_foreign(self, name: str) -> bool:
        """Whether something that this command did not write is in the way of that name."""
        path = self.path / name
        blocked = any(parent.is_file() or parent.is_symlink() for parent in path.parents[: name.count("/")])
        return blocked or (os.path.lexists(path) and name not in self._files)

    def begin(
        self, names: Iterable[str], overwrite: bool, job: Any = None, continues: Callable[[Any], bool] = lambda _: False
    ) -> None:
        """Refuse a run that would lose anything.

        Args:
            names: The files that the run is sure to write.
            overwrite: Whether it may replace any earlier run.
            job: JSON data on which the contents of `work` depend.
            continues: Whether this run may replace an earlier one unasked, given what that published as its `about`.
        """
        self._check_free(names)
        earlier = [name for name, checksum in self._files.items() if checksum and (self.path / name).exists()]
        job = json.loads(json.dumps(job))
        is_same_job = job == self._record["job"]
        if not overwrite:
            if earlier and not continues(self._record["about"]):
                raise ValueError(f"{self.path / earlier[0]} holds earlier results; {_ADVICE}")
            edited = [name for name in earlier if not self._is_as_written(name)]
            if edited:
                raise ValueError(f"{self.path / edited[0]} was changed since fitgym wrote it; move it elsewhere first")
            if self._record["unfinished"] and not is_same_job and any(map(_holds_data, self.work.glob("*"))):
                raise ValueError(f"{self.path} holds an unfinished run with other options; {_ADVICE}")
        if not is_same_job or (overwrite and not self._record["unfinished"]):
            self.clear_work()
        self.work.mkdir(exist_ok=True)
        self._save(job=job, unfinished=True)

    def clear_work(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def growing_file(self, name: str) -> Path:
        """The path for a file that users can read during the run, and that goes when it is published."""
        self._check_free([name])
        self._save(files=self._files | {name: _GROWING})
        return self.path / name

    def publish(self, about: Any = None) -> None:
        """Replace the earlier run's files by those in `staging`. If that is cut short, the next run completes it."""
        staged = sorted(path for path in self.staging.rglob("*") if path.is_file())
        files = {path.relative_to(self.staging).as_posix(): _checksum(path) for path in staged}
        self._check_free(files)
        outgoing = [name for name in self._files if name in files or self._is_as_written(name)]
        self._save(files=files, outgoing=outgoing, about=about, unfinished=False)
        try:
            self._finish_publishing()
        except KeyboardInterrupt:
            self._finish_publishing()
            raise

    def _finish_publishing(self) -> None:
        """The old files all go before the first new one comes, so that two runs are never side by side."""
        if self._record["outgoing"] is None:
            return
        for name in self._record["outgoing"]:
            (self.path / name).unlink(missing_ok=True)
            if "/" in name:
                with suppress(OSError):  # It holds other files.
                    (self.path / name).parent.rmdir()
        self._save(outgoing=[])
        for name in self._files:
            if (self.staging / name).exists():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (self.staging / name).replace(self.path / name)
        self._save(outgoing=None)

    def _check_free(self, names: Iterable[str]) -> None:
        foreign = [name for name in names if self.is_foreign(name)]
        if foreign:
            raise ValueError(
                f"fitgym did not write {self.path / foreign[0]}, and will not replace it; choose another --out"
            )

    def _is_as_written(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and self._files[name] in (_GROWING, _checksum(path))

    def _save(self, **changes: Any) -> None:
        with replacing(self._home / "files.json") as scratch:
            scratch.write_text(json.dumps(self._record | changes))
        self._record |= changes

    def _tidy(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        if self._record["outgoing"] is None:
            shutil.rmtree(self.staging, ignore_errors=True)
        if not self._files and not any(map(_holds_data, self.work.glob("*"))):
            shutil.rmtree(self._home, ignore_errors=True)


@contextmanager
def output_folder(path: PathLike, command: str) -> Iterator[OutputFolder]:
    """The folder, locked until the block ends or the process dies."""
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file; the output must be a folder")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise ValueError(f"{folder} is not writable")
    (folder / RECORDS).mkdir(exist_ok=True)
    lock = FileLock(folder / RECORDS / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise ValueError(f"another run is writing to {folder}; wait for it, or choose another --out") from None
    try:
        output = OutputFolder(folder, command)
        try:
            yield output
        finally:
            output._tidy()
            if not any(each.is_dir() for each in (folder / RECORDS).iterdir()):
                shutil.rmtree(folder / RECORDS, ignore_errors=True)
    finally:
        lock.release()


def own_files(folder: Path, command: str) -> list[str]:
    """What the command has written to a folder."""
    return list(_read_record(folder, command)["files"])


def _read_record(folder: Path, command: str) -> dict[str, Any]:
    path = folder / RECORDS / command / "files.json"
    if not path.exists():
        files = {name: _checksum(folder / name) for name in unlisted_files(folder, command)}
        blank = {"outgoing": None, "job": None, "about": None, "unfinished": False}
        return {"format_version": _VERSION, "files": files, **blank}
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        names = [Path(name) for name in (*record["files"], *(record["outgoing"] or ()))]
        is_sound = not any(name.is_absolute() or ".." in name.parts for name in names)
        is_newer = record["format_version"] > _VERSION
    except ValueError, KeyError, TypeError:
        is_sound = is_newer = False
    if is_newer:
        raise ValueError(f"{folder} was written by a newer fitgym; upgrade to write there")
    if not is_sound:
        raise ValueError(f"{path} is damaged; delete it, or choose another --out")
    return record


def _holds_data(path: Path) -> bool:
    return path.stat().st_size > 0 and not path.name.startswith(".")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

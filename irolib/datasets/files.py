"""Find a data file on disk, or download it, and check it either way."""

import hashlib
import os
import tempfile
import zipfile
from pathlib import Path

import pooch


class _Advice(Exception):
    def _render_traceback_(self) -> list[str]:
        """Have a notebook show what to do, and not pages of traceback."""
        return [str(self)]


class _Missing(_Advice, FileNotFoundError):
    pass


class _Altered(_Advice, ValueError):
    pass


def data_folder() -> Path:
    """Give the folder named by ``IROLIB_DATA``, or else the user's cache."""
    return Path(os.environ.get("IROLIB_DATA") or pooch.os_cache("irolib")).expanduser()


def fetch_member(url: str, member: str, sha256: str) -> Path:
    """Return the path of one member of a zip archive, downloading it only if absent.

    The member is checked and not the archive, which its host may pack anew.
    """
    path = data_folder() / member
    advice = (
        f"Download {url}, unzip it, and put {member} in {path.parent} "
        "(or set IROLIB_DATA to the folder that holds it)."
    )
    if path.exists():
        if pooch.file_hash(str(path)) != sha256:
            raise _Altered(
                f"{path} is not the original file: its SHA-256 differs, as it would "
                f"after being saved from a spreadsheet. {advice}"
            )
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A scratch folder beside the target lets the file appear whole or not at all.
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            archive, unpacked = Path(scratch, "archive.zip"), Path(scratch, member)
            pooch.HTTPDownloader(timeout=30)(url, str(archive), None)
            with zipfile.ZipFile(archive) as opened:
                content = opened.read(member)
            if hashlib.sha256(content).hexdigest() != sha256:
                raise OSError("the downloaded file has the wrong SHA-256")
            unpacked.write_bytes(content)
            unpacked.replace(path)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise _Missing(
            f"{member} is not in {path.parent} and could not be downloaded. {advice} "
            f"The download failed with: {error}"
        ) from None
    return path

"""Reads wheels, so that two of them can be compared."""

from zipfile import ZipFile


def files_of(wheel):
    """Each file's content. RECORD is a set of lines, because their order has no meaning."""
    with ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (record,) = (name for name in files if name.endswith(".dist-info/RECORD"))
    return files | {record: set(files[record].splitlines())}

"""Recognise picture formats, by name and by their first bytes."""

import re

RAW_EXTENSIONS = frozenset(
    "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw "
    "x3f".split()
)
PICTURE_EXTENSIONS = RAW_EXTENSIONS | frozenset(
    "avif bmp gif heic heif hif jfif jpe jpeg jpg mpo png tif tiff webp".split()
)
SIGNATURE_BYTES = 32

_RAW = rb"II\*\0.{4}CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|.{4}ftypcrx |.{6}HEAPCCDR|\0MRM|FOVb"
_RAW_SIGNATURE = re.compile(_RAW, re.DOTALL)
_PICTURE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF.{4}WEBP|II[*+]\0|MM\0[*+]"
    rb"|.{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1|avi[fs])|" + _RAW,
    re.DOTALL,
)


def extension(key: str) -> str:
    """The lower-case extension of a key's last part, or "" where it has none."""
    _, dot, ending = key.rpartition("/")[2].rpartition(".")
    return ending.lower() if dot else ""


def starts_like_picture(head: bytes) -> bool:
    return _PICTURE_SIGNATURE.match(head) is not None


def is_raw(key: str, data: bytes) -> bool:
    # Many RAW formats are TIFF containers, which only the name tells apart.
    named_raw = extension(key) in RAW_EXTENSIONS and data.startswith((b"II", b"MM"))
    return named_raw or _RAW_SIGNATURE.match(data) is not None

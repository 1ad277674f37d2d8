"""Recognise media formats, by name and by their first bytes."""

import re

RAW_EXTENSIONS = frozenset(
    "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw "
    "x3f".split()
)
PICTURE_EXTENSIONS = RAW_EXTENSIONS | frozenset(
    "avif bmp gif heic heif hif jfif jpe jpeg jpg mpo png tif tiff webp".split()
)
SOUND_EXTENSIONS = frozenset("aac aif aiff amr flac m4a mka mp3 oga ogg opus wav wma".split())
# Video and sound. What such a file holds is known only once it is opened.
RECORDING_EXTENSIONS = SOUND_EXTENSIONS | frozenset(
    "3g2 3gp avi dv flv m2t m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv vob webm wmv".split()
)
SIGNATURE_BYTES = 800

_RAW = rb"II\*\0.{4}CR|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD-RAW|.{4}ftypcrx |.{6}HEAPCCDR|\0MRM|FOVb"
_RAW_SIGNATURE = re.compile(_RAW, re.DOTALL)
_PICTURE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF.{4}WEBP|II[*+]\0|MM\0[*+]"
    rb"|.{4}ftyp(?:hei[cxms]|hev[cx]|m[is]f1|avi[fs])|" + _RAW,
    re.DOTALL,
)
_RECORDING_SIGNATURE = re.compile(
    rb".{4}(?:ftyp|moov)|\x1a\x45\xdf\xa3|RIFF.{4}(?:AVI |WAVE)|\0\0\x01\xba|OggS\0|fLaC"
    rb"|(?:G[\0-\x1f@-_].{186}){4}|(?:.{4}G[\0-\x1f@-_].{186}){4}",
    re.DOTALL,
)


def extension(key: str) -> str:
    """The lower-case extension of a key's last part, or "" where it has none."""
    _, dot, ending = key.rpartition("/")[2].rpartition(".")
    return ending.lower() if dot else ""


def kind_by_signature(head: bytes) -> str:
    if _PICTURE_SIGNATURE.match(head):
        return "picture"
    # Text may happen to match a short signature, but has no zero byte.
    return "recording" if _RECORDING_SIGNATURE.match(head) and b"\0" in head else "other"


def is_raw(key: str, data: bytes) -> bool:
    # Many RAW formats are TIFF containers, which only the name tells apart.
    named_raw = extension(key) in RAW_EXTENSIONS and data.startswith((b"II", b"MM"))
    return named_raw or _RAW_SIGNATURE.match(data) is not None

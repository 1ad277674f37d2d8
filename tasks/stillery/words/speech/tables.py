"""The tables of transcripts. Only a store that has had the feature has them."""

from stillery.engine.table import PRECISE, SMALL, TEXT, Subject, Table

_UPDATE = "stillery.words.speech.update:update_speech"
_PIECE = {
    "content_id": (TEXT, "a hash of the recording's bytes"),
    "piece": (SMALL, "which piece of about five minutes, from 0"),
}
UTTERANCE = {
    "start_s": (PRECISE, "seconds into the recording"),
    "end_s": (PRECISE, "where the words end"),
    "text": (TEXT, "the words, as the model heard them"),
    "language": (TEXT, "Whisper's code for their language, such as `en`"),
}

SPEECH = Table(
    "speech",
    "One row per sentence or so of each video and sound file, with [`speech`](words.md#speech).",
    {"key": (TEXT, "the recording's file"), **_PIECE, **UTTERANCE},
    subject=Subject.FILE,
    partition="month",
    function=_UPDATE,
    wants_gpu=True,
)
SPEECH_PIECES = Table(
    "speech_pieces",
    "One row per piece of a recording that `speech` has been through, with or without words.",
    {
        **_PIECE,
        "method": (TEXT, "a hash of the model and of the feature's version"),
        "error": (TEXT, "why it could not be heard"),
    },
    subject=Subject.CONTENT,
    partition="month",
    function=_UPDATE,
)
SPEECH_TABLES = (SPEECH, SPEECH_PIECES)

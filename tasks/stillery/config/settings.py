"""Every setting, once. The TOML file, environment variables, flags and docs all come from here."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Literal

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict
from pydantic_settings.exceptions import SettingsError

from stillery.config.types import (
    Blurred,
    DateOrder,
    FeatureItems,
    File,
    Files,
    Keeping,
    ModelName,
    OfCameras,
    Once,
    Pins,
    Private,
    PrivateZone,
    VideoClock,
    Zone,
)
from stillery.config.validation import Text, Texts, read_toml, validated
from stillery.errors import UsageError
from stillery.support.wording import near_matches

ENV_PREFIX = "STILLERY_"
# The settings that bear on questions as well as on runs.
QUESTION_SETTINGS = ("scheduler", "device", "threads", "detector", "face_detector")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )

    scheduler: Once[str | None] = None
    """Address of a Dask scheduler. Without one, a cluster is started on this machine."""
    device: Once[str] = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """`auto`, `cpu`, `cuda`, or `cuda:N` for one card of this machine."""
    threads: Once[int | None] = Field(None, ge=1)
    """Cores to use on each worker host. The default is all of them."""
    worker_wait_s: Once[float] = Field(300, gt=0)
    """How long to wait while the cluster has no worker."""
    decode_deadline_s: float = Field(120, gt=0)
    """How long a decoder may be stuck on one file before that file is set aside."""

    model: ModelName = "google/siglip2-base-patch16-224"
    """A SigLIP, SigLIP 2 or CLIP model: a Hugging Face name, or a folder."""
    revision: Once[str | None] = None
    """The hub revision of the model. The default is the one that the store was built with."""
    precision: Literal["auto", "int8", "bfloat16", "float32"] = "auto"
    """`auto`, `int8`, `bfloat16` or `float32`. `auto` is the fastest that stays faithful."""
    features: Once[FeatureItems] = []
    """`text`, `speech`, `captions`, or features of your own as `FILE.py:NAME` or `MODULE:NAME`."""
    text_model: ModelName | None = None
    """PP-OCR models for `text`: a Hugging Face name, or a folder. The default is RapidOCR's own."""
    speech_model: ModelName = "openai/whisper-base"
    """The Whisper model for `speech`: a Hugging Face name, or a folder."""
    caption_model: ModelName = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """The vision-language model for `captions`: a Hugging Face name, or a folder."""
    caption_all: bool = False
    """Have `captions` describe every frame, and not only the best of each event and shot."""

    timezone: Zone | None = None
    """The zone of photos that name neither an offset nor a position, such as `Europe/Dublin`."""
    camera_timezones: OfCameras[dict[str, Zone]] = {}
    """Zones that replace `timezone` for some cameras, by name or pattern."""
    video_clocks: OfCameras[dict[str, VideoClock]] = {}
    """Whether a camera's videos are tagged in `local` time or in `utc`, by name or pattern."""
    owner: Private[Text | None] = None
    """One owner for the whole archive."""
    owner_level: int | None = Field(None, ge=1, le=100)
    """The folder level that names the owner, from 1 at the top."""
    folders: Literal["people", "albums"] | None = None
    """`people` or `albums`: what the top-level folders are. By default the first run decides."""

    logs: Private[Files] = []
    """Context logs to use besides those found in the archive, as paths or URLs."""
    log_owners: Private[dict[str, str]] = {}
    """The owner of each log whose content, folder and name do not say, by name or pattern."""
    log_date_order: DateOrder | None = None
    """`dmy` or `mdy`: how to read a log whose dates, such as 01/04/2015, could be either."""

    manifest: Once[File | None] = None
    """An S3 Inventory report, or a CSV or Parquet file of keys, to use in place of a listing."""
    include: Once[Texts] = []
    """Look only at keys that match these folders or patterns. The rest stays as it is."""
    exclude: Private[Texts] = []
    """Keep keys that match these folders or patterns out of the store."""
    keep_expired: bool = False
    """Keep the features of originals that have left the archive."""

    event_gap_minutes: float | None = Field(None, gt=0)
    """A pause this long always ends an event. The default follows the camera's rhythm."""
    event_detail: float = Field(1, gt=0)
    """Above 1 gives more and shorter events, below 1 fewer."""
    keyframes: int = Field(5, ge=1, le=20)
    """The most key frames per event."""
    scene_similarity: float = Field(0.91, gt=0, lt=1)
    """How alike events must be to count as one scene. Higher is stricter."""
    reference_camera: OfCameras[Texts] = []
    """Cameras whose clocks are right, by name or pattern. Others are measured against them."""
    clock_offsets: OfCameras[dict[str, Pins]] = {}
    """Seconds to add to a camera's times, by name or pattern, in place of what is measured."""
    sub_events: Literal["stages", "affinity"] = "stages"
    """`stages` or `affinity`: how the frames of cameras that were together are grouped."""
    event_types: dict[str, Texts] = {}
    """Further event types, each with one or more descriptions of what its photos show."""
    places: Texts = []
    """Places to name events by, in place of the built-in ones."""
    activities: Texts = []
    """Activities to name events by, in place of the built-in ones."""

    topics: Private[Files] = []
    """Topic files that every run summarizes onto the site."""
    topic_days: int = Field(31, ge=1, le=100_000)
    """How many days, up to the archive's newest, those summaries cover."""
    flags: Texts = []
    """Classifiers' labels to mark in storyboards, such as `violence=yes`."""
    detector: ModelName = "facebook/detr-resnet-50"
    """The COCO detector for topics with objects or people: a Hugging Face name, or a folder."""
    detect_all: bool = False
    """Run the detector on every frame at night, and not only when a topic needs it."""

    private_zones: dict[str, PrivateZone] = {}
    """Places, areas and hours whose frames and log rows are kept out of the store, by any name."""
    blur: Blurred = []
    """`faces` or `people`: what to blur in the pictures of exports and pages."""
    show_words: bool = False
    """Keep recognised text, speech, captions and tags in blurred exports and pages."""
    face_detector: ModelName = "opencv/face_detection_yunet"
    """The YuNet model that finds faces: a Hugging Face name, or a folder."""
    keep_days: float = Field(7, ge=0, le=36_500)
    """How long a run's tables stay readable after the next run has taken their place."""

    budget_gigabytes: Once[float | None] = Field(None, gt=0)
    """Read about this much of the archive at most, newest first, and leave the rest for later."""
    budget_minutes: Once[float | None] = Field(None, gt=0)
    """Extract for about this long at most, newest first, and leave the rest for later."""
    reextract_since: Once[str | None] = None
    """Extract again the files from this day on, such as 2015-04-01."""
    reextract_until: Once[str | None] = None
    """Extract again the files up to this day."""
    metrics_file: Once[Text | None] = None
    """A path or URL to write each run's Prometheus metrics to, besides `STORE/metrics.prom`."""
    retry_failed: Once[bool] = False
    """Try again the files that failed for their content, and the pictures that failed a feature."""
    confirm_model_change: Once[bool] = False
    """Allow a changed model, which extracts the whole archive again."""
    confirm_removals: Once[bool] = False
    """Allow a run to remove most or all of the archive's pictures, or of one owner's."""
    confirm_source: Once[bool] = False
    """Allow a source that is not the store's own, and lacks some of its files."""
    confirm_fewer_zones: Once[bool] = False
    """Allow a private zone to be dropped or changed, which lets its frames in."""
    reset: Once[Texts] = []
    """Settings to put back to their defaults, by name."""

    @field_validator("reset")
    @classmethod
    def _check_reset(cls, names: list[str]) -> list[str]:
        names = [name.removeprefix("--").replace("-", "_").lower() for name in names]
        for name in names:
            if name not in (kept := cls.kept()):
                raise ValueError(f"a store keeps no setting {name!r}.{near_matches(name, kept)}")
        return names

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """There are no dotenv or secret files, and looking for them would slow every question."""
        return sources["init_settings"], sources["env_settings"]

    @classmethod
    def kept(cls) -> list[str]:
        """The settings that a store keeps from one command to the next."""
        return [name for name in cls.model_fields if not cls.is_marked(name, Keeping.ONCE)]

    @classmethod
    def is_marked(cls, name: str, keeping: Keeping) -> bool:
        return keeping in cls.model_fields[name].metadata

    @property
    def mentioned(self) -> set[str]:
        return self.model_fields_set | set(self.reset)

    @property
    def has_budget(self) -> bool:
        return bool(self.budget_gigabytes or self.budget_minutes)


def load_settings(config: str | PathLike[str] | None, overrides: Mapping[str, Any]) -> Settings:
    """Arguments win over environment variables, which win over the file."""
    given = {name: value for name, value in overrides.items() if value is not None}
    try:
        environment = EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise UsageError(f"An environment variable is not valid JSON: {error}") from error
    values = (read_toml(config) if config else {}) | environment | given
    settings = validated(Settings, values, "setting")
    if both := sorted(values.keys() & settings.reset):
        raise UsageError(f"The setting {both[0]} is both given and reset. Leave one of them out.")
    return settings

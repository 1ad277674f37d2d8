"""The five stages as a Kubeflow (KFP v2) pipeline."""

from typing import Any

from kfp import dsl  # type: ignore[import-untyped]

from stillery.api import STAGES

GPU_STAGE = "extract"
RETRIES = 2


def stage(name: str, run_id: str, source: str, store: str, settings: dict[str, Any]) -> str:
    # KFP copies this function's text into each step, so it has to import for itself.
    import json

    import stillery

    print(json.dumps(stillery.run_stage(name, run_id, source, store, **settings)))
    return run_id


def pipeline(cpu_image: str, cuda_image: str, gpus: int = 1) -> Any:
    """`gpus` go to the extract step. With none, every step runs in `cpu_image`."""

    def nightly(source: str, store: str, settings: dict[str, Any] = {}) -> None:  # noqa: B006
        run_id = dsl.PIPELINE_JOB_ID_PLACEHOLDER
        for name in STAGES:
            on_gpu = name == GPU_STAGE and gpus > 0
            image = cuda_image if on_gpu else cpu_image
            component = dsl.component(stage, base_image=image, install_kfp_package=False)
            step = component(
                name=name, run_id=run_id, source=source, store=store, settings=settings
            )
            step.set_display_name(name).set_retry(RETRIES, backoff_duration="120s")
            # Every night has the same arguments, so a cached step would never see new files.
            step.set_caching_options(False)
            if on_gpu:
                step.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(gpus)
            run_id = step.output

    return dsl.pipeline(nightly, name="stillery", description="Bring a store up to date.")

"""Export: rewrite the pages that changed."""

from stillery.export.site import update_site
from stillery.stages.run import Run


def export(run: Run) -> None:
    update_site(run.unpublished(), run.cluster)

"""Every file that a run leaves in its folder, the catalogue first."""

from pathlib import Path

from daskfind.config import Config
from daskfind.core.files import atomic
from daskfind.execution.folder import RunFolder
from daskfind.measure.catalogue import pixel_origin
from daskfind.products import product_paths, write_products
from daskfind.products.candidates import write_candidates
from daskfind.report import write_report
from daskfind.run import Run


def expected_products(folder: RunFolder, config: Config) -> list[Path]:
    asked = {"candidates.parquet": True, "reliability.png": config.output.plots, "report.html": config.output.report}
    science = product_paths(folder.out, folder.name, config).values()
    return [*science, *(folder.product(end) for end in asked if asked[end])]


def write_all(run: Run) -> list[Path]:
    plan, folder = run.plan, run.folder
    written = write_products(
        plan.work,
        folder.out,
        folder.name,
        prepared=plan.prepared,
        sources=run.sources,
        raw_mask=plan.merged.mask,
        catalogue=run.catalogue,
        config=run.config,
    )
    written.append(folder.product("candidates.parquet"))
    write_candidates(
        written[-1], run.rated, run.sources.table, origin=pixel_origin(plan.prepared.measured, run.config.measure)
    )
    if run.config.output.plots and run.rated.fit:
        from daskfind import plots

        written.append(folder.product("reliability.png"))
        with atomic(written[-1]) as path:
            plots.reliability(run).savefig(path, format="png", pil_kwargs={"compress_level": 1})
    if run.config.output.report:
        written.append(folder.product("report.html"))
        write_report(written[-1], run)
    return written

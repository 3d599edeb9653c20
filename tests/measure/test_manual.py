from pathlib import Path
from typing import get_args

from daskfind import Config
from daskfind.config.output import Format
from daskfind.execution.folder import RunFolder
from daskfind.measure import COLUMNS, FLAGS
from daskfind.products import product_paths

MANUAL = (Path(__file__).parents[2] / "docs" / "outputs.md").read_text(encoding="utf-8")


def test_the_manual_has_every_column_flag_and_file():
    expected = [f"| {bit:d} | {text} |" for bit, text in FLAGS.items()]
    switches = {f"output.{key}": True for key, value in Config().output if isinstance(value, bool)}
    for mode in ("spectral", "auto"):
        everything = Config.plain(
            switches | {"output.formats": get_args(Format), "scale.mode": mode, "absorption.enable": True}
        )
        expected += [f"`{path}`" for path in product_paths(RunFolder(Path(), "B"), everything)]
    expected += [
        f"| `{name}` | {column.unit} | {column.description} |"
        for name, column in COLUMNS.items()
        if not name.endswith("_peak")
    ]
    assert [line for line in expected if line not in MANUAL] == []

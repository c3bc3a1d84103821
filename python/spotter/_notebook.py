"""The page of `spotter html` in a notebook."""

import html
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from spotter import _tool
from spotter._messages import Error
from spotter._reports import report_path


class Page:
    """What a notebook displays. The frame keeps the page's styles and scripts apart from the notebook's."""

    def __init__(self, text: str, height: int) -> None:
        self._text, self._height = text, int(height)

    def _repr_html_(self) -> str:
        # The data are full of double quotes, which can stay as they are between single ones.
        source = html.escape(self._text, quote=False).replace("'", "&#39;")
        style = f"width: 100%; height: {self._height}px; border: 0"
        return f"<iframe title='Spotter report' sandbox='allow-scripts' style='{style}' srcdoc='{source}'></iframe>"

    def __repr__(self) -> str:
        return "<A Spotter page. Outside a notebook, run: spotter html REPORT>"


def show(
    path: str | os.PathLike[str], *others: str | os.PathLike[str], include: str | Sequence[str] = (), height: int = 800
) -> Page | None:
    """Displays a report, or the one in a run's folder, in a notebook. Further runs are overlaid.

        spotter.show("runs/a", "runs/b")

    `include` keeps only the tensors that match these shell patterns, and `height` is in pixels. Under IPython, as in
    Jupyter, the page is displayed at once. Elsewhere it is returned, for a notebook that displays a cell's last value.
    """
    patterns = [include] if isinstance(include, str) else include
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "page.html")
        flags = [f"--output={output}", *(f"--include={pattern}" for pattern in patterns)]
        reports = [os.path.abspath(report_path(one)) for one in (path, *others)]
        done = subprocess.run([_tool.path(), "html", *flags, *reports], capture_output=True, check=False)
        if done.returncode != 0:
            raise Error(done.stderr.decode(errors="replace").strip())
        page = Page(output.read_text(encoding="utf-8"), height)
    ipython = sys.modules.get("IPython")
    if ipython is None or ipython.get_ipython() is None:
        return page
    ipython.display.display(page)
    return None

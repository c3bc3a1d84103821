"""A MkDocs hook: gives each source file or folder that the manual links to a page of its own."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
LINK_TARGET = re.compile(r"(?<=\]\()[\w./-]+(?=\))")


def listing(source: Path) -> str:
    """The Markdown that shows a file, or each file in a folder."""
    text = f"# {source.relative_to(ROOT)}\n"
    for file in sorted(filter(Path.is_file, source.iterdir())) if source.is_dir() else [source]:
        text += f"\n## `{file.name}`\n\n````{file.suffix[1:]}\n{file.read_text()}````\n"
    return text


def on_files(files: Files, config: MkDocsConfig) -> None:
    for page in files.documentation_pages():
        text = page.content_string
        for target in set(LINK_TARGET.findall(text)):
            name = os.path.normpath(Path(page.src_uri).parent / target)
            # MkDocs itself reports a link that leads nowhere.
            if name in files.src_uris or not (ROOT / name).exists():
                continue
            text = text.replace(f"]({target})", f"]({target.rstrip('/')}.md)")
            if f"{name}.md" not in files.src_uris:
                content = listing(ROOT / name)
                files.append(File.generated(config, f"{name}.md", content=content, inclusion=InclusionLevel.NOT_IN_NAV))
        page.content_string = text

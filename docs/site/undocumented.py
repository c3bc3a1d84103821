"""A MkDocs hook: fails the build for each public Python name without a docstring."""

import logging
from collections.abc import Iterator
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig

PACKAGES = Path(__file__).resolve().parents[2] / "python"


def undocumented(item: griffe.Object | griffe.Alias) -> Iterator[str]:
    """Of the item, and of its public members: submodules, the names in `__all__`, and a class's own and inherited."""
    if not (item.docstring and item.docstring.value):
        yield item.path
    if not (item.is_module or item.is_class):
        return
    for name, member in item.all_members.items():
        if not name.startswith("_") and (item.is_class or member.is_public):
            yield from undocumented(member)


def on_pre_build(config: MkDocsConfig) -> None:
    for name in undocumented(griffe.load("spotter", search_paths=[PACKAGES])):
        logging.getLogger("mkdocs.hooks").warning("%s is public, but has no docstring.", name)

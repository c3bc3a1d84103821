# The site. scripts/docs gathers its sources in build/docs/source, laid out as in the repository.
site_name: Spotter
docs_dir: ../../build/docs/source
site_dir: ../../build/site
use_directory_urls: false  # so that it opens without a server
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # it would come from the network
extra_css: [docs/site/style.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as on GitHub

hooks: [linked_sources.py, undocumented.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../../python]
          options:
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Spotter: README.md
  - Getting started:
      - docs/installing.md
      - docs/tutorial-python.md
      - docs/tutorial-cpp.md
      - docs/examples.md
      - docs/selftest.md
      - docs/glossary.md
  - Watching a run:
      - docs/python.md
      - docs/training.md
      - docs/own-model.md
      - docs/extensions.md
      - docs/health.md
      - docs/snapshots.md
      - docs/devices.md
      - docs/distributed.md
      - docs/nn.md
  - Reports:
      - docs/reporters.md
      - docs/reading-reports.md
      - docs/comparing.md
  - Reference:
      - Python API: docs/site/python-api.md
      - C++ API: cpp/index.html
      - docs/statistics.md
      - docs/report-format.md
      - docs/chainer.md
      - docs/performance.md
  - The project:
      - docs/architecture.md
      - docs/development.md

site_name: covey
site_description: Finds groups in data
use_directory_urls: false # so that site/index.html opens without a server
hooks: [docs/reference.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [src, CHANGELOG.md]

theme:
  name: material
  font: false # the site loads nothing from other hosts
  icon:
    logo: material/scatter-plot
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
extra_css: [site.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 1
            inherited_members: true
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # anchors as Git hosts make them

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

nav:
  - Start:
      - index.md
      - Install: install.md
      - Which method: which-method.md
      - scikit-learn.md
      - Walk-throughs:
          - Analyst: for-analysts.md
          - Data scientist: for-data-scientists.md
          - ML engineer: for-ml-engineers.md
          - Researcher: for-researchers.md
      - Changelog: changelog.md
  - Tables and commands:
      - commands.md
      - command-reference.md
      - files.md
      - databases.md
      - cells.md
      - tables.md
      - logs.md
      - names.md
      - outcomes.md
      - surveys.md
      - places.md
      - texts.md
      - next-month.md
      - report.md
      - privacy.md
      - The model file: model-file.md
      - classify.md
      - image.md
  - Methods:
      - auto.md
      - centres.md
      - kmeans.md
      - Choosing k, and scores: choosing-k.md
      - kprototypes.md
      - constrained.md
      - kmedians.md
      - kmedoids.md
      - fuzzy.md
      - centroid.md
      - mixture.md
      - som.md
      - hierarchy.md
      - genie.md
      - density.md
      - leiden.md
      - spectral.md
      - umap.md
      - automata.md
      - constructive.md
      - distances.md
      - neighbours.md
  - Large data:
      - large.md
      - large-files.md
      - dask.md
      - gpu.md
  - Research:
      - search.md
      - exact.md
      - compare.md
      - network.md
      - papers.md
  - API:
      - api.md
  - Benchmarks: benchmarks.md
  - Development:
      - contributing.md
      - architecture.md

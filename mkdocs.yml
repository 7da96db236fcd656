site_name: carbon-zoo
site_description: From field plots and satellite rasters to a validated map, with intervals and totals.
use_directory_urls: false # so that the built pages also open from disk
exclude_docs: |
  *.py
  __pycache__/
watch: [zoo, plugins/zoo_plugins, optimizers/zoo_optimizers]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the pages fetch nothing from other hosts
  favicon: icon.svg
  icon:
    logo: material/pine-tree
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - navigation.sections
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
      accent: teal
      toggle: { icon: material/weather-night, name: Dark pages }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      accent: teal
      toggle: { icon: material/weather-sunny, name: Light pages }
extra_css: [manual.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # GitHub's anchors, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

hooks: [docs/reference/generate.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins, optimizers]
          options:
            docstring_style: numpy
            # The signature has the types, and parameters that belong together share an entry.
            docstring_options: { warnings: false }
            docstring_section_style: list
            extensions: [docs/reference/generate.py:AsWritten]
            filters: ["!^_", "!^(settings_for|mapped_points|forest_and_input)$"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - Start:
      - Overview: index.md
      - A first map: first-map.md
      - Conventions: conventions.md
  - Guides:
      - Few plots with lidar: guides/few-plots.md
      - GEDI with Sentinel: guides/gedi-sentinel.md
      - Landsat with tree lists: tutorial.md
      - Totals for a report: guides/report-totals.md
      - Change over time: guides/change-over-time.md
      - Daily XCO₂: xco2.md
      - A cluster: guides/cluster.md
      - Choosing folds and reading intervals: guides/folds-and-intervals.md
      - Your own model or optimizer: guides/own-model.md
  - Topics:
      - Inputs:
          - Plots and rasters: data.md
          - Preparing predictors: prepare.md
          - Satellite products: products.md
          - GEDI shots: gedi.md
          - Tree lists: tree-lists.md
          - NetCDF and Zarr cubes: cubes.md
      - Modelling:
          - Models: models.md
          - The Bayesian model: bhm.md
          - Networks: networks.md
          - Tuning, blending and selection: tuning.md
          - Folds, scores and intervals: validation.md
          - Explanations and sensitivity: analyses.md
      - Results:
          - Maps and predictions: mapping.md
          - Totals: totals.md
          - Maps for every date: time.md
          - Trends: trends.md
          - Carbon change: change.md
      - Large jobs:
          - An estimate first: dry-run.md
          - Resuming and clusters: scale.md
          - Compiled trees: compiled-trees.md
  - Reference:
      - Commands: reference/commands.md
      - File formats: files.md
      - Limits: limits.md
      - The plugin contract: plugins.md
      - Python:
          - Studies and maps: reference/studies.md
          - Preparing inputs: reference/inputs.md
          - Estimators, folds and scores: reference/estimators.md
          - Models and optimizers: reference/plugins.md
          - Figures: reference/figures.md
          - Result classes: reference/results.md
  - Papers:
      - Hybrid ensemble: papers/hybrid.md
      - XGBoost for daily CO₂: papers/xgboost-bo.md
      - Bayesian hierarchical model: papers/bhm.md
      - ResNet: papers/resnet.md
      - UNet: papers/unet.md
  - Benchmarks:
      - Figures and methods: benchmarks.md
      - The leaderboard: leaderboard.html

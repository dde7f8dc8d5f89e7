site_name: absa-kernels
use_directory_urls: false # so that the built site opens from disk
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, results]

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [docs/site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: { warnings: false } # an inherited constructor has no annotations
            extensions: ["docs/hooks.py:Doctests"]
            inherited_members: [forward]
            merge_init_into_class: true
            members_order: alphabetical
            separate_signature: true
            show_bases: false
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

# Paths are from the repository's root: see docs/hooks.py.
nav:
  - Home: README.md
  - docs/install.md
  - The kernels:
      - docs/convert.md
      - docs/recurrent.md
      - docs/cells.md
      - docs/attention.md
      - docs/penalties.md
      - docs/ops.md
      - docs/performance.md
      - docs/gpu.md
  - Aspect sentiment:
      - docs/guide.md
      - docs/analyse.md
      - docs/training.md
      - docs/data.md
      - docs/saved.md
      - docs/models.md
      - docs/results.md
  - Reference:
      - docs/reference/absa_kernels.md
      - docs/reference/absa.md
      - docs/reference/flags.md
      - docs/reference/formats.md
  - Speed:
      - Whole models: results/speed/whole_models.md
      - Layers:
          - Converted: results/speed/convert.md
          - Frozen: results/speed/freeze.md
          - Any cell: results/speed/cells.md
          - results/speed/lstm.md
          - results/speed/sdpa.md
          - results/speed/attention.md
          - Dense layers: results/speed/dense.md
          - Tiny calls: results/speed/calls.md
          - One token: results/speed/one_token.md
          - Scaling: results/speed/scaling.md
      - results/speed/training.md
      - results/precision.md
      - results/h100.md
  - Accuracy:
      - results/findings.md
      - results/small-data.md
      - results/encoders.md
      - results/can.md
      - results/pss.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
      - docs/architecture.md

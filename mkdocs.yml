site_name: scorebin
site_description: Bins that keep the most Fisher information
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            # Docstrings leave the types to the signatures.
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            inherited_members: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - index.md
      - install.md
      - choosing.md
      - scorequant.md
  - Tutorials:
      - From scores to an interval: first-fit.md
      - From events to a workspace: tutorial.md
      - Plain D against profiled: profiled-study.md
  - Guides:
      - input.md
      - scores.md
      - priors-and-signs.md
      - retention-errors.md
      - saved-rules.md
      - likelihood.md
      - analysis.md
      - analysis-export.md
      - decorrelation.md
      - audit.md
      - decorrelation-studies.md
      - plots.md
      - dask.md
      - sklearn.md
      - progress.md
  - Method:
      - method.md
      - ceiling.md
      - held-out.md
      - proofs.md
      - analysis-method.md
  - API reference:
      - api/scorebin.md
      - api/results.md
      - api/scores.md
      - api/likelihood.md
      - api/analysis.md
      - api/decorrelation.md
      - api/adapters.md
      - api/plotting.md
  - performance.md
  - architecture.md

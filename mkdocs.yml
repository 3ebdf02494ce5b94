site_name: scorebin
site_description: Bins that keep the most Fisher information
use_directory_urls: false

theme:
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
  - index.md
  - install.md
  - Analyses:
      - tutorial.md
      - analysis.md
      - workspaces.md
      - likelihood.md
      - analysis-method.md
  - Classifiers:
      - decorrelation.md
      - audit.md
  - Scores:
      - scores.md
      - method.md
      - input.md
      - libraries.md
  - api.md
  - Appendix:
      - performance.md
      - profiled-study.md
      - decorrelation-studies.md
      - architecture.md

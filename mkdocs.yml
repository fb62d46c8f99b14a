site_name: rhohat
site_description: Density estimates that you can publish and defend
theme:
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: ["!^_", "!^KIND$"]
            heading_level: 3
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Start:
      - index.md
      - choosing.md
      - examples.md
      - coming-from.md
  - Estimate:
      - densities.md
      - kde.md
      - histograms.md
      - bayes.md
      - grids.md
      - large-data.md
      - streams.md
      - command-line.md
  - Reference:
      - files.md
      - methods.md
      - accuracy.md
      - performance.md
      - api.md
      - architecture.md

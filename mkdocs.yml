site_name: fitgym
site_description: Parameter fitting as reinforcement learning
exclude_docs: "*.py"

theme:
  name: material
  font: false # So that no page loads anything from elsewhere.
  features: [content.code.copy, navigation.sections, navigation.footer]

nav:
  - index.md
  - Tutorials:
      - tutorials/agent.md
      - tutorials/study.md
      - tutorials/own-model.md
  - Reinforcement learning:
      - envs.md
      - agents.md
      - dqmp.md
      - aqp.md
      - experiments.md
      - suite.md
  - Soft materials:
      - instrument-files.md
      - studies.md
      - images.md
      - fitting.md
      - kvfd.md
  - Any function:
      - own-model.md
      - curve-fit.md
  - Benchmarks:
      - Time and memory: benchmarks/index.md
      - Agents and envs: benchmarks/agents.md
      - Raw curves, studies and images: benchmarks/lab.md
      - Viscoelastic fits: benchmarks/fits.md
      - Any function: benchmarks/functions.md
  - Reference:
      - Agents: reference/agents.md
      - Experiments: reference/experiments.md
      - Networks: reference/networks.md
      - Fitting: reference/fitting.md
      - Physics: reference/physics.md
  - About:
      - papers.md
      - contributing.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

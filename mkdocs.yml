# `make manual` builds this into build/manual.
site_name: Tilewright
site_description: An HLS-style accelerator generator in Python
site_dir: build/manual
use_directory_urls: false
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - tables
  - attr_list
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.cache/manual]
          options:
            heading_level: 3
            show_source: false
            show_bases: false
            show_root_toc_entry: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_signature_annotations: true
            separate_signature: true
            filters: ["!^_"]

nav:
  - Start here: index.md
  - Tutorial:
      - A filter, a loop and a layer: tutorial.md
      - Examples: examples.md
  - How to write a design:
      - Plain functions: functions.md
      - Streams and dataflow: dataflow.md
      - Signal processing: dsp.md
      - Vision: vision.md
      - Procedures: procedures.md
      - NumPy in a function: numpy.md
      - Loop nests: memory.md
      - Networks: networks.md
      - ONNX models: onnx.md
      - Unrolled networks: unrolled.md
      - Floats: floats.md
      - Coming from Vitis HLS: vitis.md
  - How to check and tune it:
      - Simulate: simulation.md
      - Make it fast: budget.md
      - Read the report: report.md
      - Meet a clock: timing.md
      - Explore parameters: explore.md
  - How to put it in a system:
      - In your own RTL: rtl.md
      - Run on a board: boards.md
      - LiteX: litex.md
      - Vivado and other tools: vendors.md
      - ASIC: asic.md
      - ESP: esp.md
      - Drivers: drivers.md
      - Firmware in simulation: soc.md
  - Reference:
      - Commands and data files: commands.md
      - The kernel language: language.md
      - Ports and registers: integration.md
      - Python API: api.md
      - Outside programs: tools.md
      - Limits: limits.md
  - Shipped designs:
      - GEMM: gemm.md
      - FIR: fir.md
      - Farrow: farrow.md
      - FFT: fft.md
      - DFT: dft.md
      - Colour detect: color-detect.md
      - Convolution and bottleneck: conv.md
  - Design notes:
      - Architecture: architecture.md
      - Verification: verification.md
      - Benchmarks: benchmarks.md

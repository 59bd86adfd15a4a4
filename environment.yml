name: abm_jax
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - --editable .[dev]

# conda env create -f environment.yml
# Python and the system libraries come from conda-forge; the dependencies in pyproject.toml come through pip.
name: memeutils
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -c requirements.txt
      - -e .[test]

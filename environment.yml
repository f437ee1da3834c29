# conda env create -f environment.yml
# conda-forge gives Python and an OpenCV that needs no libGL; pip adds the rest of pyproject.toml's dependencies.
name: memeutils
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - py-opencv=4.12.*=headless*
  - pip
  - pip:
      - -e .[test]

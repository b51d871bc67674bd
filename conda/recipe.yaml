# In the clone: rattler-build build --recipe conda --channel conda-forge --output-dir build/conda
# The package has no Node of its own, and runs that of conda-forge's nodejs.
package:
  name: h5coord
  version: 0.2.0

source:
  path: ..

build:
  number: 0
  skip: win
  script: python -m pip install --no-deps --no-build-isolation .
  python:
    version_independent: true
    entry_points:
      - h5coord = h5coord_runtime:main
  dynamic_linking:
    # The addons come compiled from their makers, against the libraries that Node has loaded.
    binary_relocation: false

requirements:
  host:
    - python 3.11.*
    - pip
    - nodejs >=22.12
  run:
    - python >=3.11
    - nodejs >=22.12
    - h5py >=3.11
    - numpy >=2
    - msgpack-python >=1
    - websockets >=13
  ignore_run_exports:
    # Nothing is compiled against either.
    from_package: [python, nodejs]

tests:
  - python:
      imports: [h5coord]
      pip_check: true
  - files:
      source: [examples/python/pool.py]
    script:
      - export H5COORD_HOME=$(mktemp -d)
      - python examples/python/pool.py pool.h5
      - h5coord check pool.h5
      # That stops the coordinator.
      - rm -r "$H5COORD_HOME"

about:
  summary: Many independent processes write one standard HDF5 file, and lose nothing when killed
  license: MIT
  license_file: LICENSE

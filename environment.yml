# Everything that scripts/demo and scripts/test need, without root:
#   conda env create -f environment.yml && conda activate spotter
name: spotter
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - catch2
  - cli11
  - cmake
  - curl
  - cxx-compiler
  - dlpack
  - eigen
  - fmt
  - hdf5
  - libboost-devel
  - libhwy
  - liblzf
  - libpng
  - make
  - nlohmann_json
  - openblas
  - openmpi
  - zlib

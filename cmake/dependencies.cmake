# Everything that the library and its programs link. Tests and benchmarks find their own frameworks.

find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt 9 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json 3 CONFIG REQUIRED)
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C HL)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_library(LZF_LIBRARY lzf REQUIRED)
find_path(LZF_INCLUDE_DIR lzf.h PATH_SUFFIXES liblzf REQUIRED)

# Only nn needs it.
set(BLA_VENDOR OpenBLAS)
if(SPOTTER_TESTS OR SPOTTER_EXAMPLES OR SPOTTER_BENCHMARKS)
  find_package(BLAS REQUIRED)
else()
  find_package(BLAS)
endif()
if(NOT BLAS_FOUND)
  message(STATUS "Spotter: without OpenBLAS, spotter::core is whole, but nn::Linear cannot run on the CPU")
endif()

if(SPOTTER_MPI)
  find_package(MPI COMPONENTS C)
endif()

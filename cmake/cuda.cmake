# Enables CUDA if it is wanted and present, and says so in SPOTTER_HAS_CUDA.

set(SPOTTER_HAS_CUDA OFF)
if(SPOTTER_CUDA)
  include(CheckLanguage)
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    # NVIDIA's installer leaves nvcc off the PATH.
    find_program(SPOTTER_NVCC nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin PATHS /usr/local/cuda)
    if(SPOTTER_NVCC)
      set(ENV{CUDACXX} ${SPOTTER_NVCC})
    endif()
  endif()
  check_language(CUDA)
endif()

if(SPOTTER_CUDA AND CMAKE_CUDA_COMPILER)
  # Machine code for Turing, Ampere (which Ada runs too) and Hopper, and PTX for the driver to compile for the rest.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES "75;80-real;90" CACHE STRING "CUDA architectures")
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    message(WARNING "Spotter's CUDA module needs CUDA 12 or newer: building for the CPU only.")
  else()
    find_package(CUDAToolkit REQUIRED)
    set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
    # Passed by hand because CMake knows nvcc's C++20 flag only from 3.25.2 on.
    add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--expt-relaxed-constexpr;-lineinfo>")
    set(SPOTTER_HAS_CUDA ON)
  endif()
endif()
message(STATUS "Spotter CUDA module: ${SPOTTER_HAS_CUDA}")

# The target spotter::libtorch. Also finds LibTorch for the project's own programs, and says so in SPOTTER_HAS_LIBTORCH.

# Header-only, for the LibTorch that the user's own find_package(Torch) gives. That comes first among the libraries, so
# that LibTorch keeps the BLAS that it was built for.
add_library(spotter_libtorch INTERFACE)
add_library(spotter::libtorch ALIAS spotter_libtorch)
set_target_properties(spotter_libtorch PROPERTIES EXPORT_NAME libtorch)
target_link_libraries(spotter_libtorch INTERFACE torch spotter)

set(SPOTTER_HAS_LIBTORCH OFF)
if(SPOTTER_LIBTORCH)
  # conda's LibTorch looks for packages that lie beside it.
  if(Torch_DIR)
    cmake_path(SET torch_prefix NORMALIZE ${Torch_DIR}/../../..)
    list(APPEND CMAKE_PREFIX_PATH ${torch_prefix})
  endif()
  find_package(Torch 2.3 CONFIG QUIET)
  set(SPOTTER_HAS_LIBTORCH ${Torch_FOUND})
  message(STATUS "Spotter LibTorch programs: ${SPOTTER_HAS_LIBTORCH}")
endif()

if(SPOTTER_HAS_LIBTORCH)
  # conda's LibTorch needs the newer C++ library that lies beside it.
  target_link_directories(spotter_libtorch INTERFACE $<BUILD_INTERFACE:${TORCH_INSTALL_PREFIX}/lib>)
endif()

# Finds LibTorch for the project's own programs, and says so in SPOTTER_HAS_LIBTORCH.

set(SPOTTER_HAS_LIBTORCH OFF)
if(SPOTTER_LIBTORCH)
  find_package(Torch 2.3 CONFIG QUIET)
  set(SPOTTER_HAS_LIBTORCH ${Torch_FOUND})
  message(STATUS "Spotter LibTorch programs: ${SPOTTER_HAS_LIBTORCH}")
endif()

if(SPOTTER_HAS_LIBTORCH)
  # conda's LibTorch needs the newer C++ library that lies beside it.
  target_link_directories(spotter_libtorch INTERFACE $<BUILD_INTERFACE:${TORCH_INSTALL_PREFIX}/lib>)
endif()

# spotter::spotter and spotter::core need no other package. spotter::libtorch needs find_package(Torch), which the
# component "libtorch" calls.

include(CMakeFindDependencyMacro)
if("libtorch" IN_LIST spotter_FIND_COMPONENTS AND NOT TARGET torch)
  find_dependency(Torch CONFIG)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/spotter-targets.cmake)

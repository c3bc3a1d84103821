# One shared library holds every module; each folder adds its own sources.
add_library(spotter SHARED)
add_library(spotter::spotter ALIAS spotter)
set_target_properties(spotter PROPERTIES VERSION ${PROJECT_VERSION})
target_include_directories(spotter PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE src)
target_compile_features(spotter INTERFACE cxx_std_20)
target_link_libraries(spotter PRIVATE Boost::headers fmt::fmt Threads::Threads)
target_link_options(spotter PRIVATE ${link_strictly})
target_precompile_headers(spotter PRIVATE
  <algorithm> <chrono> <cmath> <filesystem> <fmt/format.h> <functional> <future> <map> <set> <span> <variant> <vector>)

# The library loads this from its own folder at run time, so a program starts where CUDA is missing.
if(SPOTTER_HAS_CUDA)
  add_library(spotter_cuda MODULE)
  target_include_directories(spotter_cuda PRIVATE src)
  target_link_libraries(spotter_cuda PRIVATE spotter fmt::fmt CUDA::cudart)
  target_link_options(spotter_cuda PRIVATE ${link_strictly})
endif()

add_subdirectory(src/support)
add_subdirectory(src/runtime)
add_subdirectory(src/statistics)
add_subdirectory(src/training)
add_subdirectory(src/nn)
add_subdirectory(src/interop)

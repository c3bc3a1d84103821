# One shared library holds every module. What needs CUDA, a BLAS or NCCL is in plug-ins, which it loads on first use.
add_library(spotter SHARED)
add_library(spotter::spotter ALIAS spotter)
set_target_properties(spotter PROPERTIES VERSION ${PROJECT_VERSION})
target_include_directories(spotter INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(spotter INTERFACE cxx_std_20)
target_link_options(spotter PRIVATE ${link_strictly})

# For programs that do without nn. It needs neither OpenBLAS nor cuBLAS, to build or to run.
add_library(spotter_core INTERFACE)
add_library(spotter::core ALIAS spotter_core)
set_target_properties(spotter_core PROPERTIES EXPORT_NAME core)
target_link_libraries(spotter_core INTERFACE spotter)

if(SPOTTER_HAS_CUDA)
  spotter_plugin(spotter_cuda spotter)
endif()

foreach(module runtime support statistics training nn interop)
  add_subdirectory(src/${module})
  target_link_libraries(spotter PRIVATE spotter_${module}_objects)
endforeach()

function(spotter_benchmark name)
  add_executable(bench_${name} ${ARGN})
  target_link_libraries(bench_${name} PRIVATE spotter fmt::fmt)
endfunction()

spotter_benchmark(statistics statistics.cpp)
target_link_libraries(bench_statistics PRIVATE hwy::hwy nlohmann_json::nlohmann_json)

spotter_benchmark(run run.cpp)
# Its fdatasync() stands in for the C library's.
set_target_properties(bench_run PROPERTIES ENABLE_EXPORTS ON)

spotter_benchmark(ranks ranks.cpp)
target_link_libraries(bench_ranks PRIVATE spotter::distributed nlohmann_json::nlohmann_json)

if(SPOTTER_HAS_CUDA)
  spotter_benchmark(gpu gpu.cu)
  target_include_directories(bench_gpu PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
  add_dependencies(bench_gpu spotter_cuda)
endif()

if(SPOTTER_HAS_LIBTORCH)
  add_executable(bench_libtorch libtorch.cpp)
  target_include_directories(bench_libtorch PRIVATE ${PROJECT_SOURCE_DIR}/examples)
  target_link_libraries(bench_libtorch PRIVATE spotter::libtorch)
endif()

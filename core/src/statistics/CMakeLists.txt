spotter_module(statistics INTERNALS runtime)
target_sources(spotter_statistics_objects PRIVATE
  batch.cpp engine.cpp plan.cpp precision.cpp request.cpp results.cpp table.cpp ranks/combine.cpp ranks/search.cpp
  cpu/backend.cpp cpu/brackets.cpp cpu/digits.cpp cpu/kernels.cpp cpu/measure.cpp cpu/narrow_types.cpp
  cpu/pattern_counter.cpp cpu/reader.cpp cpu/shards.cpp)
target_link_libraries(spotter_statistics_objects PRIVATE hwy::hwy)
# Lets the compiler vectorise the decoding of small floats; no result changes.
set_property(SOURCE cpu/kernels.cpp PROPERTY COMPILE_OPTIONS -fno-trapping-math)
set_property(SOURCE cpu/kernels.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)

if(SPOTTER_HAS_CUDA)
  spotter_objects(spotter_statistics_cuda)
  target_link_libraries(spotter_statistics_cuda PRIVATE CUDA::cudart)
  target_link_libraries(spotter_cuda PRIVATE spotter_statistics_cuda)
  add_subdirectory(cuda)
endif()

target_sources(spotter_statistics_objects PRIVATE
  merge.cpp channels/channels.cpp channels/cpu.cpp channels/cpu_kernels.cpp channels/summary.cpp)
set_property(SOURCE channels/cpu_kernels.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)

target_sources(spotter PRIVATE
  batch.cpp engine.cpp precision.cpp request.cpp results.cpp table.cpp ranks/combine.cpp ranks/search.cpp
  cpu/backend.cpp cpu/brackets.cpp cpu/census.cpp cpu/kernels.cpp cpu/measure.cpp cpu/radix.cpp cpu/sieve.cpp)
target_link_libraries(spotter PRIVATE hwy::hwy)
# Lets the compiler vectorise the decoding of small floats; no result changes.
set_property(SOURCE cpu/kernels.cpp TARGET_DIRECTORY spotter PROPERTY COMPILE_OPTIONS -fno-trapping-math)
set_property(SOURCE cpu/kernels.cpp TARGET_DIRECTORY spotter PROPERTY SKIP_PRECOMPILE_HEADERS ON)

if(SPOTTER_HAS_CUDA)
  add_subdirectory(cuda)
endif()

target_sources(spotter PRIVATE
  activations.cpp classifier.cpp dataset.cpp hooks.cpp idx.cpp inference.cpp layers.cpp loss.cpp optimizer.cpp
  random.cpp sequential.cpp tabular.cpp updater.cpp weight.cpp cpu/backend.cpp)
target_link_libraries(spotter PRIVATE BLAS::BLAS ZLIB::ZLIB)
# Lets the compiler vectorise square roots and comparisons; no result changes.
set_property(SOURCE cpu/backend.cpp TARGET_DIRECTORY spotter PROPERTY COMPILE_OPTIONS -fno-math-errno -fno-trapping-math)
set_property(SOURCE cpu/backend.cpp TARGET_DIRECTORY spotter PROPERTY SKIP_PRECOMPILE_HEADERS ON)

if(SPOTTER_HAS_CUDA)
  target_sources(spotter_cuda PRIVATE cuda/backend.cu)
  target_link_libraries(spotter_cuda PRIVATE CUDA::cublas)
endif()

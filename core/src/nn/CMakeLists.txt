spotter_module(nn USES statistics training INTERNALS runtime support)
target_sources(spotter_nn_objects PRIVATE
  activations.cpp classifier.cpp dataset.cpp hooks.cpp idx.cpp inference.cpp layers.cpp loss.cpp optimizer.cpp
  product.cpp random.cpp sequential.cpp tabular.cpp updater.cpp weight.cpp cpu/backend.cpp)
target_link_libraries(spotter_nn_objects PRIVATE hwy::hwy ZLIB::ZLIB)
# Lets the compiler vectorise square roots and comparisons; no result changes.
set_property(SOURCE cpu/backend.cpp PROPERTY COMPILE_OPTIONS -fno-math-errno -fno-trapping-math)
set_property(SOURCE cpu/backend.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)

if(BLAS_FOUND)
  spotter_objects(spotter_nn_blas cpu/blas.cpp)
  spotter_plugin(spotter_blas spotter_nn_blas BLAS::BLAS)
  add_dependencies(spotter spotter_blas)
endif()

if(SPOTTER_HAS_CUDA)
  spotter_objects(spotter_nn_cuda cuda/backend.cu)
  target_link_libraries(spotter_cuda PRIVATE spotter_nn_cuda)
  if(TARGET CUDA::cublas)
    spotter_objects(spotter_nn_cublas cuda/cublas.cpp)
    target_link_libraries(spotter_nn_cublas PRIVATE CUDA::cublas)
    spotter_plugin(spotter_cublas spotter_nn_cublas spotter_cuda_calls spotter)
    add_dependencies(spotter_cuda spotter_cublas)
  endif()
endif()

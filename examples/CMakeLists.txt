add_executable(fashion_mnist fashion_mnist/main.cpp fashion_mnist/flags.cpp)
target_link_libraries(fashion_mnist PRIVATE spotter::spotter CLI11::CLI11)
# The flag parser takes long to optimise and runs once.
set_property(SOURCE fashion_mnist/flags.cpp PROPERTY COMPILE_OPTIONS -O0)
if(SPOTTER_HAS_CUDA)
  add_dependencies(fashion_mnist spotter_cuda)
endif()

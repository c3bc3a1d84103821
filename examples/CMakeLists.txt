add_library(example_flags STATIC common/command_line.cpp)
target_include_directories(example_flags PUBLIC .)
target_link_libraries(example_flags PRIVATE CLI11::CLI11)
# The flag parser takes long to optimise and runs once.
target_compile_options(example_flags PRIVATE -O0)

# Builds the sources of one folder, and links any further arguments.
function(spotter_example name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp ${name}/*.cu)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} spotter::spotter example_flags)
  if(SPOTTER_HAS_CUDA)
    add_dependencies(${name} spotter_cuda)
  endif()
endfunction()

spotter_example(fashion_mnist spotter::distributed)
spotter_example(diagnose)
spotter_example(linear_regression)
spotter_example(gan)
spotter_example(tabular)

# A library, so that the tests can check its gradients.
find_package(Eigen3 CONFIG REQUIRED)
add_library(example_qp STATIC qp_layer/layer/quadratic_program.cpp)
target_include_directories(example_qp PUBLIC .)
target_link_libraries(example_qp PUBLIC spotter::spotter PRIVATE Eigen3::Eigen)
target_compile_options(example_qp PRIVATE -O1)
spotter_example(qp_layer example_qp)

if(SPOTTER_HAS_CUDA)
  spotter_example(raw_cuda)
endif()
if(SPOTTER_HAS_LIBTORCH)
  spotter_example(torch_convnet spotter::libtorch)
endif()

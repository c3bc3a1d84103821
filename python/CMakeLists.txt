# The Python package. With this folder of the build on PYTHONPATH, it can be imported without installing it.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Our warnings are not for nanobind's own sources.
get_directory_property(our_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(spotter_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  src/built_in.cpp src/extension.cpp src/gil.cpp src/model.cpp src/module.cpp src/run.cpp src/tensors.cpp)
target_compile_options(spotter_python PRIVATE ${our_options})
target_link_libraries(spotter_python PRIVATE spotter)
# A RUNPATH would hide the interpreter's own folder, so a conda Python would get the system's C++ runtime, which can be
# too old for the PyTorch that it imports next.
target_link_options(spotter_python PRIVATE LINKER:--disable-new-dtags)
add_dependencies(spotter_python spotter_cli)

set(package ${CMAKE_CURRENT_BINARY_DIR}/spotter)
set_target_properties(spotter_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/spotter ${package}/bin/spotter SYMBOLIC)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/spotter spotter/*)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/spotter/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

# What pip puts beside the Python sources.
if(SKBUILD)
  set_target_properties(spotter_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  set_target_properties(spotter_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  set_target_properties(spotter spotter_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS spotter_python DESTINATION spotter COMPONENT python)
  install(TARGETS spotter_cli DESTINATION spotter/bin COMPONENT python)
  install(TARGETS spotter LIBRARY DESTINATION spotter/lib COMPONENT python NAMELINK_SKIP)
  if(SPOTTER_HAS_CUDA)
    set_target_properties(spotter_cuda PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS spotter_cuda DESTINATION spotter/lib COMPONENT python)
  endif()
endif()

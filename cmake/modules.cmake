# Each module is an object library that can see only the headers of the modules that it names.

# What every module needs. They share one precompiled header, so they must also share these libraries' flags.
add_library(spotter_common INTERFACE)
target_link_libraries(spotter_common INTERFACE Boost::headers fmt::fmt hdf5::hdf5 Threads::Threads)

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(spotter_precompiled OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
set_target_properties(spotter_precompiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(spotter_precompiled PRIVATE spotter_common)
target_precompile_headers(spotter_precompiled PRIVATE
  <algorithm> <chrono> <cmath> <filesystem> <fmt/format.h> <functional> <future> <map> <set> <span> <variant> <vector>)

# spotter_module(NAME [USES module...] [INTERNALS module...])
#
# Makes the object library spotter_NAME_objects. It can include its own headers, the public headers of USES, and both
# the public and the private headers of INTERNALS. Its include path is a folder of links to just those, so any other
# include does not compile. Sets `module_headers` to that folder.
function(spotter_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "USES;INTERNALS")
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/include)
  file(REMOVE_RECURSE ${folder})
  file(MAKE_DIRECTORY ${folder}/spotter)

  set(public ${name} ${module_USES} ${module_INTERNALS})
  if(name STREQUAL interop)
    list(APPEND public distributed)
  endif()
  foreach(other IN LISTS public)
    foreach(top core extensions reporters)
      foreach(entry spotter/${other} spotter/${other}.hpp)
        if(EXISTS ${PROJECT_SOURCE_DIR}/${top}/include/${entry})
          file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${top}/include/${entry} ${folder}/${entry} SYMBOLIC)
        endif()
      endforeach()
    endforeach()
  endforeach()
  foreach(other IN LISTS name module_INTERNALS)
    if(EXISTS ${PROJECT_SOURCE_DIR}/core/src/${other})
      file(CREATE_LINK ${PROJECT_SOURCE_DIR}/core/src/${other} ${folder}/${other} SYMBOLIC)
    endif()
  endforeach()

  set(module_headers ${folder} PARENT_SCOPE)
  set(module_headers ${folder})
  spotter_objects(spotter_${name}_objects)
  target_precompile_headers(spotter_${name}_objects REUSE_FROM spotter_precompiled)
  target_link_libraries(spotter_${name}_objects PRIVATE spotter_common)
endfunction()

# spotter_objects(TARGET [SOURCE...]): an object library that sees the same headers as the current folder's module.
function(spotter_objects target)
  add_library(${target} OBJECT ${ARGN})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${module_headers})
  target_link_libraries(${target} PRIVATE fmt::fmt)
endfunction()

# spotter_plugin(TARGET [LIBRARY...]): a shared object that libspotter.so loads from its own folder at run time.
function(spotter_plugin target)
  add_library(${target} MODULE)
  target_link_libraries(${target} PRIVATE ${ARGN})
  target_link_options(${target} PRIVATE ${link_strictly})
  set_property(GLOBAL APPEND PROPERTY spotter_plugins ${target})
endfunction()

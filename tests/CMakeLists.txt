find_package(Catch2 CONFIG REQUIRED)
include(Catch)

add_library(test_support STATIC support/main.cpp support/golden.cpp support/scratch.cpp)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/core/src)
target_link_libraries(test_support PUBLIC spotter Catch2::Catch2 fmt::fmt nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_property(SOURCE support/golden.cpp PROPERTY COMPILE_DEFINITIONS SPOTTER_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
# Assertion macros take long to optimise, and the tests' time is spent in the library.
target_compile_options(test_support PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:-O0>")

# Catch2 and the standard headers take longer to parse than most test files. Every test program reuses this target's.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_executable(test_headers ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(test_headers PRIVATE test_support)
target_precompile_headers(test_headers PRIVATE
  <algorithm> <cmath> <fstream> <functional> <future> <map> <numeric> <random> <set> <span> <sstream> <variant>
  support/catch.hpp)

# Builds the .cpp files of the current folder into test_NAME, and gives CTest each test case. Cases tagged [device]
# run on the CPU and again as cuda/..., those tagged [cuda] only as cuda/..., and [golden] becomes a label.
# Further arguments are libraries. With `cpu_only` set, there are no cuda/... cases.
function(spotter_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE ${ARGN} test_support)
  # LibTorch's compiler flags differ.
  if(NOT spotter::libtorch IN_LIST ARGN)
    target_precompile_headers(test_${name} REUSE_FROM test_headers)
  endif()

  # Catch2 warns of a selection without tests, so only those that the tags call for are made.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
  set(text)
  foreach(source IN LISTS sources)
    file(READ ${source} part)
    string(APPEND text "${part}")
  endforeach()
  # Catch2 3 replaces the return code with its own, so the text says it too.
  set(on_cuda TEST_PREFIX cuda/${name}/ EXTRA_ARGS --cuda PROPERTIES SKIP_RETURN_CODE 77 SKIP_REGULAR_EXPRESSION ^Skipped:)
  if(NOT name MATCHES cuda)
    catch_discover_tests(test_${name} TEST_SPEC "~[cuda]~[golden]~[.]" TEST_PREFIX ${name}/)
  endif()
  if(NOT cpu_only AND text MATCHES "\"\\[(device|cuda)\\]\"")
    catch_discover_tests(test_${name} TEST_SPEC "[device]~[golden],[cuda]" ${on_cuda})
  endif()
  if(text MATCHES "\\[golden\\]")
    catch_discover_tests(test_${name} TEST_SPEC "[golden]" TEST_PREFIX ${name}/ PROPERTIES LABELS golden)
  endif()
  if(text MATCHES "\\[golden\\]\\[device\\]|\\[device\\]\\[golden\\]")
    catch_discover_tests(test_${name} TEST_SPEC "[device][golden]" ${on_cuda} LABELS golden)
  endif()
  if(SPOTTER_HAS_CUDA)
    add_dependencies(test_${name} spotter_cuda)
  endif()
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER folders EXCLUDE REGEX /outside/CMakeLists.txt$)
foreach(list IN LISTS folders)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

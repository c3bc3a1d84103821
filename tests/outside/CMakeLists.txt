# A user's project. It gets Spotter from an install tree, or from the git repository at SPOTTER_URL.
cmake_minimum_required(VERSION 3.22)
project(outside CXX)

if(SPOTTER_URL)
  include(FetchContent)
  FetchContent_Declare(spotter GIT_REPOSITORY ${SPOTTER_URL} GIT_TAG ${SPOTTER_TAG})
  FetchContent_MakeAvailable(spotter)
else()
  # A project written for the first release accepts every later one.
  find_package(spotter 0.1 REQUIRED)
endif()

add_executable(outside main.cpp)
target_link_libraries(outside PRIVATE spotter::spotter)

add_executable(own_model own_model.cpp)
target_link_libraries(own_model PRIVATE spotter::core)

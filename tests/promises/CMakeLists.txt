# A folder for each release. Only this file may change.
add_executable(promise_0_1 0.1/program.cpp)
target_link_libraries(promise_0_1 PRIVATE spotter::distributed)
target_compile_options(promise_0_1 PRIVATE -O0)

add_executable(promise_0_2 0.2/program.cpp)
target_link_libraries(promise_0_2 PRIVATE spotter::spotter)
target_compile_options(promise_0_2 PRIVATE -O0)

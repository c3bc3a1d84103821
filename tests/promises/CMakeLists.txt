# A folder for each release. Only this file may change.
add_executable(promise_0_1 0.1/program.cpp)
target_link_libraries(promise_0_1 PRIVATE spotter::distributed)
target_compile_options(promise_0_1 PRIVATE -O0)

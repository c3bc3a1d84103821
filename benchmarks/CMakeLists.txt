find_package(benchmark CONFIG REQUIRED)

function(spotter_benchmark name)
  add_executable(bench_${name} ${ARGN})
  target_link_libraries(bench_${name} PRIVATE spotter fmt::fmt)
endfunction()

spotter_benchmark(statistics statistics.cpp)
target_link_libraries(bench_statistics PRIVATE benchmark::benchmark hwy::hwy)

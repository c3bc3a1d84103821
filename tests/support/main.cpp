#define CATCH_CONFIG_RUNNER
#include <dlfcn.h>

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <vector>

#include "support/test.hpp"

namespace {

constexpr int skipped = 77;
spotter::Device chosen_device;

/// The first GPU. The ranks of a job take the machine's GPUs in turn.
spotter::Device choose_gpu() {
  const char* const rank = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
  const int place = rank != nullptr ? std::stoi(rank) : 0;
  int count = 0;
  try {
    for (; count <= place; ++count) static_cast<void>(spotter::Device::cuda(count));
  } catch (const spotter::DeviceError&) {
    if (count == 0) throw;
  }
  return spotter::Device::cuda(place % count);
}

}  // namespace

spotter::Device spotter::test::device() { return chosen_device; }

std::optional<std::int64_t> spotter::test::cuda_counter(const char* name) {
  // The CUDA runtime is loaded privately with Spotter's module, so its symbols are not in the global scope.
  void* const module = dlopen("libspotter_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  if (module == nullptr) return std::nullopt;
  const auto counter = reinterpret_cast<long long (*)(const char*)>(dlsym(module, "cudasimCounter"));
  return counter != nullptr ? std::optional<std::int64_t>{counter(name)} : std::nullopt;
}

int main(int argc, char** argv) {
  std::vector<char*> arguments{argv, argv + argc};
  if (std::erase(arguments, std::string_view{"--cuda"}) > 0) {
    try {
      chosen_device = choose_gpu();
    } catch (const spotter::DeviceError& error) {
      const bool required = std::getenv("SPOTTER_REQUIRE_CUDA") != nullptr;
      std::cout << (required ? "Failed" : "Skipped") << ": this test needs a GPU. " << error.what() << '\n';
      return required ? EXIT_FAILURE : skipped;
    }
  }
  const int failures = Catch::Session{}.run(static_cast<int>(arguments.size()), arguments.data());
  return failures == skipped ? EXIT_FAILURE : failures;
}

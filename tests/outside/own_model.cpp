// own_model DEVICE REPORT: watches a weight of its own, and fails if that has loaded OpenBLAS or cuBLAS.

#include <fstream>
#include <spotter/extensions.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

using namespace spotter;

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  ExtensionManager manager{{{"W", Tensor::from<float>({3, 4}, {2}, Device::parse(argv[1]))}}};
  manager.extend(ParameterStatistics{{.grad = false}});
  manager.extend(Hdf5Reporter{argv[2], {.overwrite = true}});
  manager.step([](Context&) {});
  manager.finish();

  std::ifstream mapped{"/proc/self/maps"};
  for (std::string line; std::getline(mapped, line);) {
    if (line.find("openblas") != std::string::npos || line.find("spotter_cublas") != std::string::npos) return 1;
  }
  return ReportReader{argv[2]}.read("parameters/data/l2").at(0) == 5 ? 0 : 1;
}

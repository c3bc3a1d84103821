// outside DEVICE REPORT: trains with an extension of its own, and fails unless the report shows it learning.

#include <iostream>
#include <spotter/extensions.hpp>
#include <spotter/nn.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

using namespace spotter;

class LargestGradient final : public Extension {
 public:
  void run(Context& context) override {
    context.report("absmax", context.statistics(Attribute::grad, {Statistic::absmax})[Statistic::absmax]);
  }
};

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  nn::Sequential model{Device::parse(argv[1])};
  model.add("l1", nn::Linear{2, 2});
  const nn::Dataset data{Tensor::from<float>({1, 0, 0, 1}, {2, 2}), Tensor::from<int>({0, 1}, {2})};
  Trainer trainer{nn::classifier(model, nn::SGD{1}, data.batches(2)), iterations(30)};
  trainer.extend(LargestGradient{});
  trainer.extend(Hdf5Reporter{argv[2], {.overwrite = true}});
  trainer.run();

  const std::vector<double> largest = ReportReader{argv[2]}.read("LargestGradient/absmax");
  std::cout << "On " << model.device().name() << " the gradient fell from " << largest.at(0) << " to " << largest.at(58)
            << '\n';
  return largest.at(58) < largest.at(0) / 3 ? 0 : 1;
}

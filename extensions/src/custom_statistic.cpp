#include <fmt/format.h>
#include <spotter/extensions/parameter_statistics.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/text.hpp>

namespace spotter {
namespace {

template <class Function>
Function checked(Function function, const std::string& name) {
  if (!function) throw ArgumentError{fmt::format("CustomStatistic {}: the function is empty.", in_quotes(name))};
  if (name.empty() || name.find('/') != std::string::npos) {
    throw ArgumentError{fmt::format("CustomStatistic {}: give a name without a slash.", in_quotes(name))};
  }
  return function;
}

}  // namespace

CustomStatistic::CustomStatistic(std::string name, DeviceFunction function)
    : name_{std::move(name)}, on_device_{checked(std::move(function), name_)} {}

CustomStatistic::CustomStatistic(std::string name, HostFunction function)
    : name_{std::move(name)}, on_host_{checked(std::move(function), name_)} {}

Value CustomStatistic::operator()(const TensorView& tensor, double divisor) const {
  if (on_host_) {
    std::vector<double> values = tensor.to_host();
    if (divisor != 1) {
      for (double& value : values) value /= divisor;
    }
    return on_host_(values);
  }
  Value value = on_device_(tensor, tensor.stream());
  if (value.size() != 1) {
    throw ArgumentError{fmt::format("CustomStatistic {}: the function gave shape {}. It must give one number.",
                                    in_quotes(name_), to_string(value.shape()))};
  }
  return value;
}

}  // namespace spotter

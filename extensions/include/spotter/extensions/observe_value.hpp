#pragma once

#include <functional>
#include <spotter/training/extension.hpp>
#include <string>
#include <string_view>

namespace spotter {

/// Reports what a function returns, by default in every step.
class SPOTTER_API ObserveValue final : public Extension {
 public:
  /// A key without a slash goes under "main".
  ObserveValue(std::string_view key, std::function<Value(const Context&)> function);

  [[nodiscard]] ExtensionOptions defaults() const override;
  void run(Context& context) override;

 private:
  std::string key_;
  std::function<Value(const Context&)> function_;
};

/// Reports, under its own name, the value of a hyperparameter that the step's update used: "main/lr" by default.
SPOTTER_API ObserveValue observe_lr(const std::string& hyperparameter = "lr");

}  // namespace spotter

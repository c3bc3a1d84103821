#include <fmt/format.h>
#include <spotter/extensions/observe_value.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/text.hpp>

#include <spotter/training/column.hpp>
#include "hyperparameter.hpp"

namespace spotter {

ObserveValue::ObserveValue(std::string_view key, std::function<Value(const Context&)> function)
    : key_{'/' + full_key(key)}, function_{std::move(function)} {
  if (!function_) throw ArgumentError{fmt::format("ObserveValue {}: the function is empty.", in_quotes(key))};
}

ExtensionOptions ObserveValue::defaults() const { return {.priority = priority::writer}; }

void ObserveValue::run(Context& context) { context.report(key_, function_(context)); }

ObserveValue observe_lr(const std::string& hyperparameter) {
  return {hyperparameter, [hyperparameter](const Context& context) {
            return detail::extensions::read_hyperparameter(context, hyperparameter, "observe_lr");
          }};
}

}  // namespace spotter

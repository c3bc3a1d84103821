#pragma once

#include <spotter/training.hpp>

#include "gil.hpp"

namespace spotter::python {

/// A built-in extension or reporter, before it is attached.
struct BuiltIn {
  std::shared_ptr<Extension> extension{};
  std::shared_ptr<Reporter> reporter{};
  /// For one that reads gradients.
  std::function<void(double scale)> set_loss_scale{};
};

/// An extension that calls the functions in `hooks`, which are by the name of the hook. `after_call` follows each.
std::shared_ptr<Extension> python_extension(const nb::dict& hooks, std::function<void()> after_call);

/// A trigger that asks `predicate(context)`.
Trigger python_trigger(nb::object predicate);

/// Calls Context::report with a float, a View, or a list of those for `labels`.
void report(Context& context, const std::string& key, nb::handle value, const nb::dict& options);

/// {key: (dtype or "text", shape, bytes)}, and back.
nb::dict state_to_python(const SavedState& state);
SavedState state_from_python(const nb::dict& state);

}  // namespace spotter::python

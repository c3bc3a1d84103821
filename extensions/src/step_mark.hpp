#pragma once

#include <spotter/training/context.hpp>

namespace spotter::detail::extensions {

/// Tells one step from another. A cancelled step has the iteration of the next one, but not its time.
struct StepMark {
  std::int64_t iteration = -1;
  double time = 0;

  static StepMark of(const Context& context) { return {context.progress().iteration, context.progress().elapsed_time}; }

  friend bool operator==(const StepMark&, const StepMark&) = default;
};

}  // namespace spotter::detail::extensions

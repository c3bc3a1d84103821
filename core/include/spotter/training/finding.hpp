#pragma once

#include <cstdint>
#include <spotter/runtime/api.hpp>
#include <string>

namespace spotter {

/// Something that is wrong with a run.
struct Finding {
  /// Such as "dead-units".
  std::string rule{};
  /// The parameter, layer or key.
  std::string tensor{};
  /// The first that showed it.
  std::int64_t iteration = 0;
  /// What was seen, as a sentence.
  std::string evidence{};
  /// What to try, as a sentence.
  std::string advice{};
  /// The iteration whose values settled it. A resume from an earlier one drops the finding. Context::report
  /// turns 0 into the current one.
  std::int64_t found_at = 0;

  friend bool operator==(const Finding&, const Finding&) = default;
};

/// One line for people, with control characters escaped.
SPOTTER_API std::string to_string(const Finding& finding);

}  // namespace spotter

#include <spotter/training/finding.hpp>

#include "support/text.hpp"

namespace spotter {

std::string to_string(const Finding& finding) {
  return fmt::format("{} in {} from iteration {}: {} {}", printable(finding.rule), in_quotes(finding.tensor),
                     finding.iteration, printable(finding.evidence), printable(finding.advice));
}

}  // namespace spotter

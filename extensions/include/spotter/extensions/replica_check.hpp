#pragma once

#include <spotter/runtime/error.hpp>
#include <spotter/training/extension.hpp>

namespace spotter {

/// The ranks' copies of a parameter differ. The message names it, and the first rank whose copy is not that of rank 0.
class SPOTTER_API DriftError : public Error {
 public:
  using Error::Error;
};

/// Compares checksums of each trained, replicated parameter across the ranks, by default every 1,000 iterations, and
/// ends the run with a DriftError if one bit differs. A check copies the parameters to the host.
class SPOTTER_API ReplicaCheck final : public Extension {
 public:
  [[nodiscard]] ExtensionOptions defaults() const override;
  void run(Context& context) override;
};

}  // namespace spotter

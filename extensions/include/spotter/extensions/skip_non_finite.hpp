#pragma once

#include <spotter/training/extension.hpp>

namespace spotter {

/// Skips each update whose gradients hold a NaN or an infinity, and reports the number so far as
/// "skip_non_finite/skipped". It works with any optimizer, but on a GPU it waits in every step; the hook
/// nn::NonFiniteGuard does not.
class SPOTTER_API SkipNonFinite final : public Extension {
 public:
  [[nodiscard]] ExtensionOptions defaults() const override;
  void before_update(Context& context) override;
  void run(Context& context) override;
  void serialize(const Serializer& fields) override;

 private:
  std::int64_t skipped_ = 0;
  std::int64_t last_skipped_ = -1;
  bool before_update_seen_ = false;
};

}  // namespace spotter

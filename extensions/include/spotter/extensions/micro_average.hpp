#pragma once

#include <cstdint>
#include <spotter/training/extension.hpp>
#include <spotter/training/summary.hpp>
#include <string>
#include <string_view>

namespace spotter {

/// At the end of each window, reports the sum of one key over the sum of another, such as correct tokens over all
/// tokens. It must see every step, so it refuses a trigger that leaves one out. It does not wait for a GPU.
class SPOTTER_API MicroAverage final : public Extension {
 public:
  /// A key without a slash is under "main".
  MicroAverage(std::string numerator, std::string denominator, std::string_view result, Interval window);

  [[nodiscard]] ExtensionOptions defaults() const override;
  void initialize(Context& context) override;
  void run(Context& context) override;
  void serialize(const Serializer& fields) override;

 private:
  struct Term {
    std::string key;
    Summary values{};
  };

  Term numerator_;
  Term denominator_;
  std::string result_;
  Interval window_;
  std::int64_t last_iteration_ = 0;
};

}  // namespace spotter

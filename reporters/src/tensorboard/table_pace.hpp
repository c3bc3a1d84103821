#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <spotter/runtime/notice.hpp>
#include <spotter/training/progress.hpp>
#include <utility>

#include "support/text.hpp"

namespace spotter::detail::reporters::tensorboard {

/// Decides when each key of a table is written, and tells the user once if they will take much room.
class TablePace {
 public:
  TablePace() = default;
  TablePace(std::int64_t interval, std::optional<Interval> length) : interval_{interval}, length_{length} {}

  /// A key's first row is, and then its first at or after each multiple of the interval.
  [[nodiscard]] bool due(const std::string& key, std::int64_t iteration) const {
    const auto found = keys_.find(key);
    return found == keys_.end() || interval_ == 1 || iteration / interval_ != found->second.iteration / interval_;
  }

  void wrote(const std::string& key, std::int64_t iteration, std::size_t bytes) {
    const auto [found, is_new] = keys_.try_emplace(key);
    Key& last = found->second;
    const std::int64_t gap = std::max(iteration - std::exchange(last.iteration, iteration), interval_);
    if (is_new) return;
    const double rate = static_cast<double>(bytes) / static_cast<double>(gap);
    rate_ += rate - std::exchange(last.rate, rate);
  }

  void notice_if_large(const Progress& progress) {
    constexpr double large = 100e6, without_length = 1000;
    double steps = length_ ? length_->length() : without_length;
    if (length_ && length_->unit() == Interval::Unit::epochs)
      steps = progress.epoch() > 0 ? steps / progress.epoch() * static_cast<double>(progress.iteration) : 0;
    if (rate_ * steps < large || std::exchange(noticed_, true)) return;
    notice(
        fmt::format("TensorBoardReporter will write about {:.0f} MB of tables in {:.0f} iterations. For less, raise "
                    "its table_interval (now {}), or choose fewer keys or tensors.",
                    rate_ * steps / 1e6, steps, interval_));
  }

 private:
  struct Key {
    std::int64_t iteration = 0;
    double rate = 0;
  };

  std::int64_t interval_ = 1;
  std::optional<Interval> length_;
  std::map<std::string, Key> keys_;
  /// Bytes for each iteration, known from a key's second row on.
  double rate_ = 0;
  bool noticed_ = false;
};

}  // namespace spotter::detail::reporters::tensorboard

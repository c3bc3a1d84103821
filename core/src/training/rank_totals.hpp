#pragma once

#include <cmath>
#include <spotter/runtime/communicator.hpp>
#include <spotter/training/observation.hpp>

#include "support/text.hpp"

namespace spotter::detail::training {

/// Combines the ranks' reports of one number: a count by its sum, and any other by its mean. The mean goes by the
/// weights if any rank gave one, and otherwise by examples. Every field is a sum over the ranks.
class RankTotals {
 public:
  /// One rank's part. Waits for the value.
  static RankTotals of(const Observation::Entry& entry, bool weighted, std::int64_t examples) {
    const double value = entry.value.item();
    RankTotals own;
    own.ranks_ = 1;
    own.weighted_ranks_ = weighted ? 1 : 0;
    own.summed_ranks_ = entry.options.summed ? 1 : 0;
    own.dimensions_ = static_cast<double>(entry.value.shape().rank());
    // A rank without examples may have nothing but the NaN of an empty mean.
    if (examples == 0 && std::isnan(value)) return own;
    own.values_ = 1;
    own.sum_ = value;
    own.examples_ = static_cast<double>(examples);
    own.sum_by_examples_ = examples > 0 ? value * own.examples_ : 0;
    own.weight_ = weighted || examples > 0 ? entry.options.weight : 0;
    own.sum_by_weight_ = own.weight_ > 0 ? value * own.weight_ : 0;
    return own;
  }

  /// A collective call.
  static std::map<std::string, RankTotals> add_up(Communicator& ranks, std::map<std::string, RankTotals> own) {
    using T = RankTotals;
    return ranks.reduce(std::move(own), Reduction::sum,
                        {&T::ranks_, &T::weighted_ranks_, &T::summed_ranks_, &T::dimensions_, &T::values_, &T::sum_,
                         &T::examples_, &T::sum_by_examples_, &T::weight_, &T::sum_by_weight_});
  }

  /// In the shape that the ranks reported. `key` is for errors.
  [[nodiscard]] Value value(const std::string& key) const {
    if (summed_ranks_ > 0 && summed_ranks_ < ranks_)
      throw ArgumentError{fmt::format("Reporting {}: it is `summed` on some ranks only.", in_quotes(key))};
    const std::vector<std::int64_t> ones(static_cast<std::size_t>(dimensions_ / ranks_), 1);
    return ones.empty() ? Value{number()} : Value{Tensor::from<double>({number()}, Shape{ones})};
  }

  [[nodiscard]] ReportOptions options() const {
    // A weight of 1 looks like none, but where each rank has one example it may well be that.
    const bool weights_add_up = weighted_ranks_ > 0 || weight_ == examples_;
    return {.weight = weights_add_up && weight_ + weighted_ranks_ > 0 ? weight_ : 1,
            .summed = summed_ranks_ > 0,
            .accumulate = false};
  }

 private:
  [[nodiscard]] double number() const {
    if (summed_ranks_ > 0) return sum_;
    if (weighted_ranks_ > 0 && weight_ > 0) return sum_by_weight_ / weight_;
    return examples_ > 0 ? sum_by_examples_ / examples_ : sum_ / values_;
  }

  /// How many ranks reported the number, and how many of those with a weight, as a count, and with a value that counts.
  double ranks_ = 0, weighted_ranks_ = 0, summed_ranks_ = 0, values_ = 0;
  double dimensions_ = 0;
  double sum_ = 0;
  double examples_ = 0, sum_by_examples_ = 0;
  double weight_ = 0, sum_by_weight_ = 0;
};

}  // namespace spotter::detail::training

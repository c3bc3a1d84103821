#include "statistics/ranks/combine.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "runtime/cpu/denormals.hpp"
#include "statistics/ranks/search.hpp"

namespace spotter::detail::statistics {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

void expect_same_call(Communicator& ranks, const std::vector<RankTensor>& tensors, const Request& request) {
  std::string call = fmt::format("{} {} {} {} {} {}", request.moments, request.fractions, request.bins,
                                 request.exponents, request.kurtosis, request.fingerprint);
  for (const auto& [values, sharded, minus, placement] : tensors) {
    fmt::format_to(std::back_inserter(call), " {} {} {}", name_of(values.dtype()), sharded ? -1 : values.size(),
                   minus.has_value());
  }
  if (ranks.all_equal(call)) return;
  throw ArgumentError{
      "Statistics across ranks: the ranks differ in their options, or in the number, dtypes or replicated sizes of "
      "their tensors. A rank without a piece of a sharded tensor gives an empty one of the same dtype."};
}

/// Each step is one message for all tensors.
class Combination {
 public:
  Combination(Communicator& ranks, const std::vector<RankTensor>& tensors, Records own)
      : ranks_{ranks}, own_{std::move(own)}, whole_{own_} {
    for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
      if (tensors[tensor].sharded) sharded_.push_back(tensor);
    }
  }

  /// The extrema, and for each fraction the least and greatest of the shards' own order statistics. The whole
  /// tensor's lie between those.
  void share_bounds() {
    for (const std::size_t tensor : sharded_) {
      const bool any = own_.finite(tensor) > 0;
      const auto add = [&](double low, double high) {
        bounds_.insert(bounds_.end(), {any ? -low : -infinity, any ? high : -infinity});
      };
      add(own_.head(tensor).min, own_.head(tensor).max);
      const double* pair = own_[tensor] + RecordLayout::order();
      for (int fraction = 0; fraction < layout().fractions; ++fraction, pair += 2) add(pair[0], pair[1]);
    }
    bounds_ = ranks_.reduce(std::move(bounds_), Reduction::max);
    for (std::size_t low = 0; low < bounds_.size(); low += 2) bounds_[low] = -bounds_[low];
  }

  /// Whole records of replicated tensors, and the counts and sums of shards.
  void share_sums(bool moments) {
    for (std::size_t tensor = 0; tensor < own_.count(); ++tensor) {
      if (own_.finite(tensor) > 0) continue;
      std::fill(&whole_.head(tensor).min, whole_[tensor] + layout().hash(), 0);
    }
    for (std::size_t shard = 0; shard < sharded_.size(); ++shard) {
      const std::size_t tensor = sharded_[shard];
      RecordHead& head = whole_.head(tensor);
      std::fill(&head.min, whole_[tensor] + layout().exponents(), 0);
      if (!moments || own_.finite(tensor) == 0) continue;
      head.sum =
          rescaled(shard, own_.head(tensor).shift) * own_.finite(tensor) + rescaled(shard, own_.head(tensor).sum);
      head.magnitudes = rescaled(shard, own_.head(tensor).magnitudes);
    }
    whole_.numbers() = ranks_.reduce(std::move(whole_.numbers()), Reduction::sum);
    for (std::size_t shard = 0; shard < sharded_.size(); ++shard) {
      RecordHead& head = whole_.head(sharded_[shard]);
      head.min = bounds_of(shard)[0];
      head.max = bounds_of(shard)[1];
      head.scale = scale_of(shard);
      head.shift = head.sum / whole_.finite(sharded_[shard]);
      std::copy_n(bounds_of(shard) + 2, 2 * layout().fractions, whole_[sharded_[shard]] + RecordLayout::order());
    }
  }

  /// Sums about the whole tensor's mean, so that no digits are lost however far apart the shards lie.
  std::vector<double> own_deviations(int powers) {
    std::vector<double> sums(powers * sharded_.size());
    for (std::size_t shard = 0; shard < sharded_.size(); ++shard) {
      const RecordHead& own = own_.head(sharded_[shard]);
      const double count = own_.finite(sharded_[shard]);
      if (count == 0) continue;
      // The sums of equal values may be about any shift, and so hold nothing but rounding.
      const bool is_constant = own.min == own.max;
      const double mean = whole_.head(sharded_[shard]).shift;
      const double offset = is_constant ? own.min * scale_of(shard) - mean
                                        : rescaled(shard, own.shift) - mean + rescaled(shard, own.sum) / count;
      const double spread = is_constant ? 0 : std::max(own.squares - own.sum * own.sum / count, 0.0);
      double* const next = &sums[powers * shard];
      next[0] = count * offset;
      next[1] = rescaled(shard, spread, 2) + count * offset * offset;
      if (powers == 2) continue;
      const HigherSums higher = is_constant ? HigherSums{} : HigherSums::moved(own, count, -own.sum / count);
      RecordHead central{};
      central.squares = rescaled(shard, spread, 2);
      central.cubes = rescaled(shard, higher.cubes, 3);
      central.fourths = rescaled(shard, higher.fourths, 4);
      const HigherSums moved = HigherSums::moved(central, count, offset);
      next[2] = moved.cubes;
      next[3] = moved.fourths;
    }
    return sums;
  }

  /// Takes the ranks' total of own_deviations().
  void set_deviations(const std::vector<double>& sums, int powers) {
    constexpr std::array fields{&RecordHead::sum, &RecordHead::squares, &RecordHead::cubes, &RecordHead::fourths};
    for (std::size_t index = 0; index < sums.size(); ++index)
      whole_.head(sharded_[index / powers]).*fields[index % powers] = sums[index];
  }

  Records& whole() { return whole_; }

 private:
  [[nodiscard]] const RecordLayout& layout() const { return own_.layout(); }
  [[nodiscard]] const double* bounds_of(std::size_t shard) const {
    return &bounds_[shard * 2 * (1 + layout().fractions)];
  }
  [[nodiscard]] double scale_of(std::size_t shard) const {
    return Centre::scale_for(std::max(-bounds_of(shard)[0], bounds_of(shard)[1]));
  }

  /// From the shard's own scale to the whole tensor's, for a sum of this power.
  double rescaled(std::size_t shard, double amount, int power = 1) {
    return std::ldexp(amount, power * (std::ilogb(scale_of(shard)) - std::ilogb(own_.head(sharded_[shard]).scale)));
  }

  Communicator& ranks_;
  Records own_;
  Records whole_;
  std::vector<std::size_t> sharded_;
  std::vector<double> bounds_;
};

/// What one rank reads. The other tensors are left empty.
std::vector<RankTensor> share_of(Part part, const std::vector<RankTensor>& tensors) {
  std::vector<std::size_t> largest_first(tensors.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{},
                           [&](std::size_t tensor) { return tensors[tensor].values.size(); });
  std::vector<std::int64_t> loads(part.count);
  std::vector<RankTensor> share(tensors.size());
  for (const std::size_t tensor : largest_first) {
    if (!tensors[tensor].sharded) {
      const auto idlest = std::ranges::min_element(loads);
      *idlest += tensors[tensor].values.size();
      if (idlest - loads.begin() != part.index) continue;
    }
    share[tensor] = tensors[tensor];
  }
  return share;
}

/// Puts each shard that has no Placement after those of the earlier ranks.
void place_in_turn(Communicator& ranks, std::vector<RankTensor>& tensors) {
  const auto is_unplaced = [](const RankTensor& tensor) { return tensor.sharded && !tensor.placement; };
  if (!ranks.reduce(std::ranges::any_of(tensors, is_unplaced), Reduction::max)) return;
  std::vector<std::int64_t> sizes(tensors.size() * ranks.size());
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor)
    sizes[tensor * ranks.size() + ranks.rank()] = tensors[tensor].values.size();
  sizes = ranks.reduce(std::move(sizes), Reduction::sum);
  for (auto first = sizes.begin(); RankTensor & tensor : tensors) {
    if (is_unplaced(tensor))
      tensor.placement = {{std::reduce(first, first + ranks.size())}, {std::reduce(first, first + ranks.rank())}};
    first += ranks.size();
  }
}

}  // namespace

Records combine(Communicator& ranks, const std::vector<RankTensor>& tensors, const StatisticsOptions& options,
                const EngineOptions& engine, const std::function<Statistics(const Batch&)>& compute) {
  const KeepDenormals ieee;
  const Request request = Request::of(options);
  expect_same_call(ranks, tensors, request);
  ShardSearch search{ranks, tensors, request, engine};
  std::vector<RankTensor> share = share_of(ranks.part(), tensors);
  if (request.fingerprint) place_in_turn(ranks, share);
  Combination combination{ranks, tensors, Batch::records_of(compute({share, options, search.notes()}))};
  combination.share_bounds();
  combination.share_sums(request.moments);
  const int powers = request.kurtosis ? 4 : 2;
  std::vector<double> deviations = request.moments ? combination.own_deviations(powers) : std::vector<double>{};
  search.run(combination.whole(), deviations);
  combination.set_deviations(deviations, powers);
  return std::move(combination.whole());
}

}  // namespace spotter::detail::statistics

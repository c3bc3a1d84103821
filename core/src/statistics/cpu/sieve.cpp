#include "statistics/cpu/sieve.hpp"

#include <numeric>

#include "statistics/cpu/brackets.hpp"

namespace spotter::detail::statistics::cpu {
namespace {

/// Below this, too much of a shard lies between its order statistics and those of the other shards.
constexpr std::int64_t fewest_to_sift = 4096;

/// With the engine's own scratch, which is a fifth, this stays under a quarter of the input.
constexpr std::size_t bytes_for_each_kept = 32;

/// Ranges that touch share a bracket. The first class has none.
template <class T>
std::optional<Brackets<T>> brackets_around(std::vector<Sieve::Range> ranges) {
  std::ranges::sort(ranges, {}, &Sieve::Range::low);
  Brackets<T> brackets;
  brackets.lo.fill(std::numeric_limits<T>::infinity());
  brackets.lo[0] = -brackets.lo[0];
  brackets.hi = brackets.lo;
  int c = 0;
  for (const auto& [low, high] : ranges) {
    if (low > brackets.hi[c]) {
      if (++c == classes) return std::nullopt;
      brackets.lo[c] = brackets.hi[c] = static_cast<T>(low);
    }
    brackets.hi[c] = std::max(brackets.hi[c], static_cast<T>(high));
  }
  return brackets;
}

template <class T>
std::optional<Sieve::Sifted> sift_as(const TensorView& values, const std::vector<Sieve::Range>& ranges,
                                     std::span<Desk> desks) {
  const std::optional<Brackets<T>> brackets = brackets_around<T>(ranges);
  if (!brackets) return std::nullopt;
  const std::size_t room = values.bytes() / bytes_for_each_kept / sizeof(T) + slack;
  const Tensor memory = Tensor::empty({static_cast<std::int64_t>(room)}, dtype_of<T>);
  const Input input = Input::of(values);
  const Crew crew{desks, static_cast<std::byte*>(memory.data()), nullptr, memory.bytes()};
  Reader<T> reader{input, crew};
  const Tally tally = sweep_brackets(reader, *brackets, nullptr);
  if (reader.overflowed()) return std::nullopt;

  const std::span<const T> kept = reader.candidates();
  Sieve::Sifted sifted{memory.rows(0, std::ssize(kept)), {}};
  for (const Sieve::Range& range : ranges) {
    const auto c = std::ranges::upper_bound(brackets->lo, static_cast<T>(range.low)) - brackets->lo.begin() - 1;
    const std::int64_t below = std::reduce(tally.in_class.begin(), tally.in_class.begin() + c, tally.neginfs);
    const auto kept_below = std::ranges::count_if(kept, [low = brackets->lo[c]](T value) { return value < low; });
    sifted.dropped_below.push_back(static_cast<double>(below - kept_below));
  }
  return sifted;
}

}  // namespace

Sieve::Sieve(const EngineOptions& options) : workers_{counting_workers(options)} {}

std::optional<Sieve::Sifted> Sieve::sift(const TensorView& values, const std::vector<Range>& ranges) {
  if (values.size() < fewest_to_sift) return std::nullopt;
  if (!desks_) desks_ = std::make_unique_for_overwrite<Desk[]>(workers_);
  const std::span desks{desks_.get(), static_cast<std::size_t>(workers_)};
  return is_wide(values.dtype()) ? sift_as<double>(values, ranges, desks) : sift_as<float>(values, ranges, desks);
}

}  // namespace spotter::detail::statistics::cpu

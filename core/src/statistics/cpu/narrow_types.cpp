#include "statistics/cpu/narrow_types.hpp"

#include <numeric>
#include <utility>

namespace spotter::detail::statistics::cpu {
namespace {

constexpr std::size_t run_length = PatternCounter::run_length;

/// The value of each bit pattern.
std::span<const float> values_of(DType dtype) {
  return visit_dtype(dtype, [&]<class Stored>(Stored) -> std::span<const float> {
    using Bits = std::conditional_t<sizeof(Stored) == 1, std::uint8_t, std::uint16_t>;
    static const std::vector<float>* const table = [&] {
      std::vector<Bits> patterns(std::size_t{1} << 8 * sizeof(Bits));
      std::iota(patterns.begin(), patterns.end(), 0);
      auto* const values = new std::vector<float>(patterns.size());
      kernels<float>().decode(patterns.data(), nullptr, dtype, *values);
      return values;
    }();
    return *table;
  });
}

/// The finite values of a counted tensor, in ascending runs. A list of them all would cost more than many tensors do,
/// so they stay in the counters until this is destroyed.
class CountedValues {
 public:
  struct Run {
    std::size_t first_pattern;
    /// The values in earlier runs, and in this one.
    double before, count;
  };

  /// In the order of the patterns. A value that is not finite is a zero that does not occur.
  struct Contents {
    std::array<float, run_length> values;
    PatternCounter::Run counts;
  };

  /// What is not finite is counted in `head`.
  CountedValues(DType dtype, std::span<PatternCounter> counters, RecordHead& head)
      : values_{values_of(dtype)}, counters_{counters} {
    if (size_of(dtype) == 1) byte_counts_ = PatternCounter::take_bytes(counters);
    const std::size_t half = values_.size() / 2;
    const std::size_t sign = std::signbit(values_[half]) ? half : 0;
    const bool negatives_descend = values_[half + 1] < values_[half];
    Contents contents;
    for (std::size_t place = 0; place < values_.size(); place += run_length) {
      // The patterns with a sign come first, and those of floats descend.
      const std::size_t first = negatives_descend && place < sign ? values_.size() - run_length - place : place ^ sign;
      if (!read(first, contents, head)) continue;
      runs_.push_back({first, finite(), std::reduce(contents.counts.begin(), contents.counts.end())});
    }
  }

  CountedValues(const CountedValues&) = delete;
  CountedValues& operator=(const CountedValues&) = delete;
  ~CountedValues() {
    for (const Run& run : runs_) PatternCounter::clear_run(counters_, run.first_pattern);
  }

  [[nodiscard]] const std::vector<Run>& runs() const { return runs_; }
  [[nodiscard]] double finite() const { return runs_.empty() ? 0 : runs_.back().before + runs_.back().count; }

  [[nodiscard]] Contents contents_of(const Run& run) const {
    Contents contents;
    RecordHead ignored{};
    read(run.first_pattern, contents, ignored);
    return contents;
  }

  /// The first and last value that a run can hold, in either order. They need not be finite.
  [[nodiscard]] std::pair<float, float> ends_of(const Run& run) const {
    return {values_[run.first_pattern], values_[run.first_pattern + run_length - 1]};
  }

  /// Calls `visit(value, count)` for the run's values that occur, ascending.
  template <class Visit>
  void for_each(const Run& run, Visit visit) const {
    const auto [values, counts] = contents_of(run);
    const std::size_t flip = values_[run.first_pattern + 1] < values_[run.first_pattern] ? run_length - 1 : 0;
    for (std::size_t index = 0; index < run_length; ++index) {
      if (counts[index ^ flip] > 0) visit(values[index ^ flip], counts[index ^ flip]);
    }
  }

  [[nodiscard]] double at(std::int64_t rank) const {
    const Run& run = std::ranges::upper_bound(runs_, static_cast<double>(rank), {}, &Run::before)[-1];
    double found = 0;
    for_each(run, [&, left = static_cast<double>(rank) - run.before](double value, double count) mutable {
      if (left >= 0) found = value;
      left -= count;
    });
    return found;
  }

 private:
  bool read(std::size_t first, Contents& contents, RecordHead& head) const {
    if (!byte_counts_.empty()) {
      std::copy_n(&byte_counts_[first], run_length, contents.counts.begin());
    } else if (!PatternCounter::read_run(counters_, first, contents.counts)) {
      return false;
    }
    std::copy_n(&values_[first], run_length, contents.values.begin());
    // Infinities and NaNs are the last patterns of each sign.
    for (std::size_t index = run_length - 1; index < run_length && !std::isfinite(contents.values[index]); --index) {
      const float value = std::exchange(contents.values[index], 0);
      (std::isnan(value) ? head.nans
       : value > 0       ? head.posinfs
                         : head.neginfs) += std::exchange(contents.counts[index], 0);
    }
    return true;
  }

  std::span<const float> values_;
  std::span<PatternCounter> counters_;
  std::vector<double> byte_counts_;
  std::vector<Run> runs_;
};

/// Returns the fingerprint's sum if it `hashes`.
std::uint64_t count_elements(const Input& input, const Workers& workers, bool hashes) {
  std::atomic<std::uint64_t> hash = 0;
  parallel_for(blocks_of(input), static_cast<int>(workers.scratch.size()), [&](std::int64_t block, int worker) {
    const std::int64_t end = std::min(input.size, (block + 1) * block_size);
    for (std::int64_t start = block * block_size; start < end; start += tile_size) {
      const std::size_t count = std::min<std::size_t>(tile_size, end - start);
      const void* const elements =
          read_elements(input.data, input.layout, input.dtype, start, count, &workers.scratch[worker].elements);
      const std::span bytes{static_cast<const std::byte*>(elements), count * size_of(input.dtype)};
      workers.counters[worker].add(bytes);
      if (hashes) hash += kernels<float>().hash(bytes, size_of(input.dtype), input.positions, start);
    }
  });
  return hash;
}

void sum_moments(const CountedValues& counted, bool higher, RecordHead& head) {
  // The median is within one standard deviation of the mean.
  const double shift = head.shift = counted.at(static_cast<std::int64_t>(counted.finite()) / 2);
  // A sum for each place in a run, so that the additions need not wait for each other.
  PatternCounter::Run sum{}, squares{}, magnitudes{}, cubes{}, fourths{};
  for (const CountedValues::Run& run : counted.runs()) {
    const auto [values, counts] = counted.contents_of(run);
    for (std::size_t index = 0; index < run_length; ++index) {
      const double deviation = values[index] - shift;
      sum[index] += counts[index] * deviation;
      squares[index] += counts[index] * deviation * deviation;
      magnitudes[index] += counts[index] * std::abs(static_cast<double>(values[index]));
    }
    if (!higher) continue;
    for (std::size_t index = 0; index < run_length; ++index) {
      const double deviation = values[index] - shift;
      const double cube = counts[index] * deviation * deviation * deviation;
      cubes[index] += cube;
      fourths[index] += cube * deviation;
    }
  }
  head.sum = std::reduce(sum.begin(), sum.end());
  head.squares = std::reduce(squares.begin(), squares.end());
  head.magnitudes = std::reduce(magnitudes.begin(), magnitudes.end());
  head.cubes = std::reduce(cubes.begin(), cubes.end());
  head.fourths = std::reduce(fourths.begin(), fourths.end());
}

/// Calls `add(group_of(value), count)` for all values. Among those of one sign, a group is a range.
template <class GroupOf, class Add>
void count_groups(const CountedValues& counted, const RecordHead& head, GroupOf group_of, Add add) {
  for (const CountedValues::Run& run : counted.runs()) {
    const auto [first, last] = counted.ends_of(run);
    const auto is_inside = [&](double value) { return value >= head.min && value <= head.max; };
    if (is_inside(first) && is_inside(last) && group_of(first) == group_of(last)) {
      add(group_of(first), run.count);
    } else {
      counted.for_each(run, [&](double value, double count) { add(group_of(value), count); });
    }
  }
}

}  // namespace

bool is_worth_counting(const Input& input) {
  if (input.minus != nullptr || size_of(input.dtype) > 2) return false;
  // Real tensors use a few thousand of bfloat16's patterns, and ten times as many of float16's.
  return input.size >= (size_of(input.dtype) == 1 || input.dtype == DType::bfloat16 ? 6'000 : 40'000);
}

void measure_by_counting(const Input& input, const Request& request, const Workers& workers, double* record,
                         ValueCounts* list) {
  const RecordLayout layout = request.layout();
  std::fill_n(record, layout.width(), 0);
  auto& head = *reinterpret_cast<RecordHead*>(record);
  const std::uint64_t hash = count_elements(input, workers, request.fingerprint);
  if (request.fingerprint) fingerprint::store(hash, record + layout.hash());
  const CountedValues counted{input.dtype, workers.counters, head};
  const auto finite = static_cast<std::int64_t>(counted.finite());
  if (finite == 0) return;

  head.min = counted.at(0);
  head.max = counted.at(finite - 1);
  head.scale = 1;
  count_groups(
      counted, head, [](double value) { return value == 0; },
      [&](bool is_zero, double count) { head.zeros += is_zero ? count : 0; });
  if (request.moments) sum_moments(counted, request.kurtosis, head);
  double* order = record + RecordLayout::order();
  for (const double fraction : request.fractions) {
    const Ranks ranks{fraction, finite};
    *order++ = counted.at(ranks.lower);
    *order++ = counted.at(ranks.upper);
  }
  if (request.bins > 0) {
    const Bins bins{head.min, head.max, request.bins};
    count_groups(
        counted, head, [&](double value) { return bins.index(value); },
        [&](int bin, double count) { record[layout.histogram() + bin] += count; });
  }
  if (request.exponents) {
    count_groups(
        counted, head, [](double value) { return value == 0 ? -1 : exponent_class(value); },
        [&](int exponent, double count) {
          if (exponent >= 0) record[layout.exponents() + exponent] += count;
        });
  }
  if (list == nullptr) return;
  for (const CountedValues::Run& run : counted.runs()) {
    counted.for_each(run, [&](double value, double count) {
      list->values.push_back(value);
      list->before.push_back(list->before.back() + static_cast<std::int64_t>(count));
    });
  }
}

}  // namespace spotter::detail::statistics::cpu

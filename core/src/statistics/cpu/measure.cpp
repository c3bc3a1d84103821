// Chooses the passes for one tensor, and makes its record of them.

#include "statistics/cpu/measure.hpp"

#include <cstring>

#include "statistics/cpu/brackets.hpp"
#include "statistics/cpu/digits.hpp"
#include "statistics/sampling.hpp"

namespace spotter::detail::statistics::cpu {
namespace {

/// Below this many elements, selecting among all of them is faster than any pass that narrows them down.
constexpr std::int64_t fewest_to_narrow = 10'000;

template <class T>
class Measurement {
 public:
  Measurement(const Input& input, const Request& request, const Workers& workers, ExcerptRoom& room)
      : reader_{input, workers},
        request_{request},
        notes_{input.notes},
        room_{room},
        centre_{.higher = request.kurtosis} {}

  void write(double* record) {
    if (request_.moments && size() > 0) guess_centre();
    if (request_.fingerprint) reader_.hash_in_next_pass();
    if (request_.fractions.empty()) {
      tally_ = summarize();
    } else if (size() < std::min(fewest_to_narrow, reader_.capacity())) {
      select_among_all();
    } else if (!select_with_brackets()) {
      wanted_.clear();
      select_with_digits();
    }
    if (request_.moments && finite() > 0) mend_moments();

    const auto real = [](std::int64_t count) { return static_cast<double>(count); };
    const RecordHead head{real(tally_.nans), real(tally_.posinfs), real(tally_.neginfs), real(tally_.zeros),
                          tally_.min,        tally_.max,           centre_.scale,        centre_.shift,
                          tally_.sum,        tally_.squares,       tally_.magnitudes,    tally_.cubes,
                          tally_.fourths};
    std::memcpy(record, &head, sizeof head);
    const RecordLayout layout = request_.layout();
    if (request_.fingerprint) fingerprint::store(reader_.hash(), record + layout.hash());
    if (finite() == 0) return;
    for (const Wanted<T>& one : wanted_) record[RecordLayout::order() + one.place - 1] = one.value;
    std::fill(record + layout.histogram(), record + layout.hash(), 0);
    if (layout.bins > 0)
      count_bins(reader_, {tally_.min, tally_.max, layout.bins},
                 {record + layout.histogram(), record + layout.exponents()});
    if (request_.exponents) count_exponents(record + layout.exponents());
  }

 private:
  [[nodiscard]] std::int64_t size() const { return reader_.size(); }
  [[nodiscard]] std::int64_t finite() const { return size() - tally_.non_finite(); }
  [[nodiscard]] const Centre* centre() const { return request_.moments ? &centre_ : nullptr; }

  /// Shifts only data that seems to lie far from zero for its spread. mend_moments() makes up for a bad guess.
  void guess_centre() {
    const std::span<T> values = reader_.sample(6, 0);
    if (values.empty()) return;
    const auto [low, high] = std::ranges::minmax(values);
    if (std::abs(values[0]) > 4 * (high - low)) centre_.shift = values[0];
  }

  /// `also(tile)` gets each tile once, without what is not finite, and returns how many values it kept.
  template <class Also>
  Tally summarize(Also also) {
    return reader_.pass([&](const Tile<T>& tile) -> std::size_t {
      reader_.run().summarize(tile.values, centre(), tile.tally);
      return tile.surely_finite || std::isfinite(tile.tally.sum) ? also(tile) : 0;
    });
  }

  Tally summarize() {
    return summarize([](const Tile<T>&) { return std::size_t{0}; });
  }

  /// Their places count from 1, as the ranges from sample_ranges() do.
  void list_ranks() {
    if (finite() == 0) return;
    wanted_.reserve(2 * request_.fractions.size() + 2);
    for (int place = 0; const double fraction : request_.fractions) {
      const Ranks ranks{fraction, finite()};
      wanted_.push_back({ranks.lower, 0, ++place});
      wanted_.push_back({ranks.upper, 0, ++place});
    }
  }

  void select_among_all() {
    tally_ =
        summarize([](const Tile<T>& tile) { return std::ranges::copy(tile.values, tile.output), tile.values.size(); });
    list_ranks();
    reader_.select(wanted_);
  }

  void select_with_digits() {
    const LogDigits<T> digits = choose_digits(reader_, 2 * request_.fractions.size());
    tally_ = summarize([&](const Tile<T>& tile) { return count_digits(reader_, digits, tile), std::size_t{0}; });
    list_ranks();
    select_by_digits<T>(reader_, digits, {tally_.min, tally_.max}, wanted_);
  }

  /// False if brackets do not suit the request, or missed.
  bool select_with_brackets() {
    std::vector<Range> ranges = notes_ != nullptr ? notes_->ranges : std::vector<Range>{};
    std::optional<Filter<T>> filter = filter_for(reader_, ranges, reader_.room());
    const bool agreed = filter.has_value();
    if (!agreed) {
      ranges =
          sample_ranges(reader_, request_.fractions, CpuSample::size_for(size(), request_.fractions), reader_.room());
      filter = filter_for(reader_, ranges, reader_.room());
    }
    if (!filter) return false;
    tally_ = filter_pass(reader_, *filter, centre());
    if (finite() == 0) return true;
    if (reader_.overflowed()) return false;
    const std::vector<Segment<T>> segments = split_by_bracket(reader_, *filter);
    if (void* const memory = agreed ? room_.take(reader_.candidates().size_bytes()) : nullptr)
      notes_->excerpt.emplace().add<T>(*filter, tally_, segments, {everything, 0}, memory);

    list_ranks();
    wanted_.insert(wanted_.end(), {{0, 0, 0}, {finite() - 1, 0, static_cast<int>(wanted_.size()) + 1}});
    select_in_brackets<T>(*filter, tally_, segments, ranges, wanted_);
    if (std::ranges::any_of(wanted_, [](const Wanted<T>& one) { return std::isnan(one.value); })) return false;
    tally_.min = wanted_.end()[-2].value;
    tally_.max = wanted_.back().value;
    wanted_.resize(wanted_.size() - 2);
    return true;
  }

  /// Sums again if the powers left the range of a double, and again if the shift was far from the mean.
  void mend_moments() {
    const auto sum_about = [&](double scale, double shift) {
      centre_ = {scale, shift, request_.kurtosis};
      tally_ = summarize();
    };
    if (const double scale = Centre::scale_for(std::max(-tally_.min, tally_.max)); scale != 1) sum_about(scale, 0);
    const auto count = static_cast<double>(finite());
    // Where the values differ only in their last bits, the first mean is itself too far off.
    for (int again = 0; again < 2 && tally_.min < tally_.max && Centre::misplaced(tally_.sum, tally_.squares, count);
         ++again) {
      sum_about(centre_.scale, centre_.shift + tally_.sum / count);
    }
  }

  void count_exponents(double* counts) {
    reader_.pass([&](const Tile<T>& tile) {
      const std::span found{reinterpret_cast<std::uint16_t*>(tile.output), tile.values.size()};
      std::ranges::transform(tile.values, found.begin(), [](T value) {
        return static_cast<std::uint16_t>(value != 0 ? exponent_class(value) : exponent_classes);
      });
      return tile.counter.add(std::as_bytes(found)), std::size_t{0};
    });
    std::copy_n(PatternCounter::take_patterns(reader_.counters(), exponent_classes + 1).begin(), exponent_classes,
                counts);
  }

  Reader<T> reader_;
  const Request& request_;
  ShardNotes* notes_;
  ExcerptRoom& room_;
  Centre centre_;
  Tally tally_;
  std::vector<Wanted<T>> wanted_;
};

}  // namespace

template <class T>
void count_bins(Reader<T>& reader, const Bins& bins, std::span<double> counts) {
  // Bins that fit a byte are counted in pairs, which halves the work. Reading all pairs' counters takes a while.
  const bool in_pairs = counts.size() <= 256 && reader.size() > 20'000;
  reader.pass([&](const Tile<T>& tile) {
    if (in_pairs) {
      reader.run().find_few_bins(tile.values, bins, reinterpret_cast<std::uint8_t*>(tile.output));
    } else {
      reader.run().find_bins(tile.values, bins, reinterpret_cast<std::uint16_t*>(tile.output));
    }
    tile.counter.add({reinterpret_cast<const std::byte*>(tile.output), tile.values.size() * (in_pairs ? 1 : 2)});
    return std::size_t{0};
  });
  const std::vector<double> found = in_pairs ? PatternCounter::take_bytes(reader.counters())
                                             : PatternCounter::take_patterns(reader.counters(), counts.size());
  for (std::size_t bin = 0; bin < counts.size(); ++bin) counts[bin] += found[bin];
}

template void count_bins(Reader<float>&, const Bins&, std::span<double>);
template void count_bins(Reader<double>&, const Bins&, std::span<double>);

void measure(const Input& input, const Request& request, const Workers& workers, ExcerptRoom& room, double* record) {
  if (is_worth_counting(input)) {
    ValueCounts counts;
    measure_by_counting(input, request, workers, record, input.notes != nullptr ? &counts : nullptr);
    if (input.notes == nullptr || room.take(2 * sizeof(double) * counts.values.size()) == nullptr) return;
    const auto neginfs = static_cast<std::int64_t>(reinterpret_cast<const RecordHead*>(record)->neginfs);
    input.notes->excerpt.emplace().parts.push_back({.range = everything, .dropped_below = neginfs, .ties = {counts}});
  } else if (is_wide(input.dtype)) {
    Measurement<double>{input, request, workers, room}.write(record);
  } else {
    Measurement<float>{input, request, workers, room}.write(record);
  }
}

}  // namespace spotter::detail::statistics::cpu

#include "statistics/cpu/measure.hpp"

#include <cstring>

#include "statistics/bins.hpp"
#include "statistics/cpu/brackets.hpp"
#include "statistics/cpu/radix.hpp"
#include "statistics/keys.hpp"

namespace spotter::detail::statistics::cpu {
namespace {

/// Below this many elements, selecting among all of them is faster than taking a sample first.
constexpr std::int64_t fewest_for_brackets = 12'000;

template <class T>
class Measurement {
 public:
  Measurement(const Input& input, const Request& request, const Crew& crew) : reader_{input, crew}, request_{request} {}

  void write(double* record) {
    if (request_.moments) guess_centre();
    if (request_.fractions.empty() || size() < fewest_for_brackets || !order_by_brackets()) order_after_survey();
    if (request_.moments && finite() > 0) mend_moments();

    const auto real = [](std::int64_t count) { return static_cast<double>(count); };
    const RecordHead head{real(tally_.nans), real(tally_.posinfs), real(tally_.neginfs), real(tally_.zeros),
                          tally_.min,        tally_.max,           centre_.scale,        centre_.shift,
                          tally_.sum,        tally_.squares,       tally_.magnitudes};
    std::memcpy(record, &head, sizeof head);
    if (finite() == 0) return;
    double* order = record + RecordLayout::order();
    for (const double fraction : request_.fractions) {
      const Ranks ranks{fraction, finite()};
      *order++ = find(ranks.lower).value;
      *order++ = find(ranks.upper).value;
    }
    if (request_.bins > 0 || request_.exponents) count_bins(record);
  }

 private:
  [[nodiscard]] std::int64_t size() const { return reader_.input().size; }
  [[nodiscard]] std::int64_t finite() const { return size() - tally_.non_finite(); }
  [[nodiscard]] const Centre* centre() const { return request_.moments ? &centre_ : nullptr; }

  Wanted<T>& find(std::int64_t rank) {
    return *std::partition_point(wanted_.begin(), wanted_.end(), [&](const Wanted<T>& one) { return one.rank < rank; });
  }

  /// Shifts only data that seems to lie far from zero for its spread. mend_moments() makes up for a bad guess.
  void guess_centre() {
    if (size() == 0) return;
    std::array<T, 5> values{};
    reader_.sample(values, 0);
    const auto [low, high] = std::minmax_element(values.begin(), values.end());
    if (std::isfinite(values[2]) && std::abs(values[2]) > 4 * (*high - *low)) centre_.shift = values[2];
  }

  Tally survey() {
    return reader_.sweep([&](std::span<const T> values, T*, Tally& tally, Desk&) -> std::size_t {
      reader_.run().survey(values, centre(), tally);
      return 0;
    });
  }

  void list_ranks(bool with_extrema) {
    wanted_.reserve(2 * request_.fractions.size() + 2);
    const auto add = [&](std::int64_t rank) {
      if (wanted_.empty() || rank > wanted_.back().rank) wanted_.push_back({rank, 0});
    };
    if (with_extrema) add(0);
    for (const double fraction : request_.fractions) {
      const Ranks ranks{fraction, finite()};
      add(ranks.lower);
      add(ranks.upper);
    }
    if (with_extrema) add(finite() - 1);
  }

  void order_after_survey() {
    tally_ = survey();
    if (request_.fractions.empty() || finite() == 0) return;
    list_ranks(false);
    select_by_radix<T>(reader_, finite(), wanted_);
  }

  /// False, with nothing done, if brackets do not suit the request.
  bool order_by_brackets() {
    const std::optional<Brackets<T>> brackets = choose_brackets<T>(reader_, request_.fractions, 0);
    if (!brackets) return false;
    tally_ = sweep_brackets(reader_, *brackets, centre());
    list_ranks(true);
    select_in_brackets<T>(reader_, *brackets, tally_, wanted_);

    for_missed([&](std::span<Wanted<T>> missed) {
      std::vector<double> fractions;
      for (const Wanted<T>& one : missed)
        fractions.push_back(static_cast<double>(one.rank) / static_cast<double>(finite()));
      const std::optional<Brackets<T>> wider = choose_brackets<T>(reader_, fractions, 1);
      if (wider) select_in_brackets(reader_, *wider, sweep_brackets(reader_, *wider, nullptr), missed);
    });
    for_missed([&](std::span<Wanted<T>> missed) { select_by_radix(reader_, finite(), missed); });
    tally_.min = wanted_.front().value;
    tally_.max = wanted_.back().value;
    return true;
  }

  template <class Select>
  void for_missed(Select select) {
    std::vector<Wanted<T>> missed;
    std::copy_if(wanted_.begin(), wanted_.end(), std::back_inserter(missed),
                 [](auto one) { return std::isnan(one.value); });
    if (missed.empty()) return;
    select(missed);
    for (const Wanted<T>& one : missed) find(one.rank) = one;
  }

  /// Sums again if the squares left the range of a double, and again if the shift was far from the mean.
  void mend_moments() {
    const auto sum_about = [&](const Centre& centre) {
      centre_ = centre;
      tally_ = survey();
    };
    if (const double scale = Centre::scale_for(std::max(-tally_.min, tally_.max)); scale != 1) sum_about({scale, 0});
    const auto count = static_cast<double>(finite());
    if (tally_.min < tally_.max && Centre::misplaced(tally_.sum, tally_.squares, count)) {
      sum_about({centre_.scale, centre_.shift + tally_.sum / count});
    }
  }

  void count_bins(double* record) {
    const RecordLayout layout = request_.layout();
    const int counters = layout.width() - layout.histogram();
    const Bins bins{tally_.min, tally_.max, std::max(request_.bins, 1)};
    for (Desk& desk : reader_.desks()) std::fill_n(desk.counters.begin(), counters, 0);
    reader_.sweep([&](std::span<const T> values, T*, Tally&, Desk& desk) -> std::size_t {
      if (request_.bins > 0) reader_.run().count_bins(values, bins, desk.counters.data());
      if (request_.exponents) {
        for (const T value : values) desk.counters[layout.bins + exponent_class(value)] += value != 0 ? 1 : 0;
      }
      return 0;
    });
    for (int counter = 0; counter < counters; ++counter) {
      std::int64_t total = 0;
      for (const Desk& desk : reader_.desks()) total += desk.counters[counter];
      record[layout.histogram() + counter] = static_cast<double>(total);
    }
  }

  Reader<T> reader_;
  const Request& request_;
  Centre centre_;
  Tally tally_;
  /// Ascending and distinct.
  std::vector<Wanted<T>> wanted_;
};

}  // namespace

void measure(const Input& input, const Request& request, const Crew& crew, double* record) {
  if (is_wide(input.dtype)) {
    Measurement<double>{input, request, crew}.write(record);
  } else {
    Measurement<float>{input, request, crew}.write(record);
  }
}

}  // namespace spotter::detail::statistics::cpu

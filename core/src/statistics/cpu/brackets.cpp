#include "statistics/cpu/brackets.hpp"

#include <numeric>
#include <utility>

namespace spotter::detail::statistics::cpu {
namespace {

/// Half the width of a bracket in standard deviations, at each attempt. The first misses on 1 tensor in 100 or so.
constexpr std::array<double, 2> sigmas = {3, 6};

/// Past this share of the tensor, selecting among everything is as fast.
constexpr double most_kept = 0.5;

/// A few values of a sample, to tell whether enough of the tensor equals the ends of brackets to be worth counting.
template <class T>
class TieProbe {
 public:
  explicit TieProbe(std::span<const T> sample) {
    for (std::size_t index = 0; index < size; ++index) values_[index] = sample[index * sample.size() / size];
  }

  bool finds_ties(const Kernels<T>& run, Brackets<T> brackets) const {
    brackets.count_ends = true;
    std::array<T, size + slack> ignored;
    Tally tally;
    run.classify(values_, nullptr, brackets, ignored.data(), tally);
    const auto total = [](const Tally::Counts& counts) { return std::reduce(counts.begin(), counts.end()); };
    return total(tally.at_lo) + total(tally.at_hi) > static_cast<std::int64_t>(size / 16);
  }

 private:
  static constexpr std::size_t size = 128;
  std::array<T, size> values_;
};

template <class T>
class ClassSelection {
 public:
  ClassSelection(const Kernels<T>& run, const Brackets<T>& brackets, const Tally& tally)
      : run_{run}, brackets_{brackets}, tally_{tally} {
    std::partial_sum(tally.in_class.begin(), tally.in_class.end(), first_rank_.begin() + 1);
  }

  /// `values` are the candidates of the classes [begin, end), and `wanted` the ranks in those classes.
  void select(int begin, int end, std::span<T> values, T* spare, std::span<Wanted<T>> wanted) const {
    if (wanted.empty()) return;
    if (end - begin == 1) return select_in_class(begin, values, spare, wanted);
    const int middle = (begin + end) / 2;
    const std::span<Wanted<T>> lower = take_below(wanted, first_rank_[middle]);
    if (first_rank_[middle] == first_rank_[end]) return select(begin, middle, values, spare, lower);
    const std::size_t below = run_.split(values, brackets_.lo[middle], spare);
    select(middle, end, {spare, values.size() - below}, values.data() + below, wanted);
    select(begin, middle, values.first(below), spare, lower);
  }

 private:
  /// Removes from the front of `wanted`, and returns, those below `rank`.
  static std::span<Wanted<T>> take_below(std::span<Wanted<T>>& wanted, std::int64_t rank) {
    std::size_t count = 0;
    while (count < wanted.size() && wanted[count].rank < rank) ++count;
    return std::exchange(wanted, wanted.subspan(count)).first(count);
  }

  /// In order, a class holds the values that equal lo, the candidates, those that equal hi, and a gap.
  void select_in_class(int c, std::span<T> values, T* spare, std::span<Wanted<T>> wanted) const {
    const std::int64_t first_candidate = first_rank_[c] + tally_.at_lo[c];
    const std::int64_t first_at_hi = first_candidate + std::ssize(values);
    const std::int64_t at_hi = brackets_.lo[c] == brackets_.hi[c] ? 0 : tally_.at_hi[c];
    for (Wanted<T>& one : take_below(wanted, first_candidate)) one.value = brackets_.lo[c];
    run_.select(values, spare, first_candidate, take_below(wanted, first_at_hi));
    for (Wanted<T>& one : take_below(wanted, first_at_hi + at_hi)) one.value = brackets_.hi[c];
  }

  const Kernels<T>& run_;
  const Brackets<T>& brackets_;
  const Tally& tally_;
  std::array<std::int64_t, classes + 1> first_rank_{};
};

}  // namespace

template <class T>
std::optional<Brackets<T>> choose_brackets(Reader<T>& reader, std::span<const double> fractions, int attempt) {
  reader.keep_sample(cpu_sample_size(reader.input().size), attempt + 1);
  const std::span<T> sample = reader.candidates();
  const std::int64_t samples = std::ssize(sample);
  const std::vector<SampleRange> ranges = cover(fractions, samples, sigmas.at(attempt));
  if (samples == 0 || share_of(ranges, samples) > most_kept) return std::nullopt;

  // The first range is open below and the last above. Every other end is a value of the sample.
  std::vector<Wanted<T>> ends;
  for (std::size_t c = 1; c < ranges.size(); ++c)
    ends.insert(ends.end(), {{ranges[c - 1].last, 0}, {ranges[c].first, 0}});
  const TieProbe<T> probe{sample};
  reader.run().select(sample, reader.spare(), 0, ends);

  Brackets<T> brackets;
  brackets.lo.fill(std::numeric_limits<T>::infinity());
  brackets.hi = brackets.lo;
  brackets.lo[0] = -brackets.lo[0];
  for (std::size_t c = 1; c < ranges.size(); ++c) {
    brackets.hi[c - 1] = ends[2 * c - 2].value;
    brackets.lo[c] = ends[2 * c - 1].value;
  }
  brackets.count_ends = probe.finds_ties(reader.run(), brackets);
  return brackets;
}

template <class T>
Tally sweep_brackets(Reader<T>& reader, const Brackets<T>& brackets, const Centre* centre) {
  return reader.sweep([&](std::span<const T> values, T* kept, Tally& tally, Desk&) {
    return reader.run().classify(values, centre, brackets, kept, tally);
  });
}

template <class T>
void select_in_brackets(Reader<T>& reader, const Brackets<T>& brackets, const Tally& tally,
                        std::span<Wanted<T>> wanted) {
  for (Wanted<T>& one : wanted) one.value = std::numeric_limits<T>::quiet_NaN();
  if (reader.overflowed()) return;
  ClassSelection<T>{reader.run(), brackets, tally}.select(0, classes, reader.candidates(), reader.spare(), wanted);
}

template std::optional<Brackets<float>> choose_brackets(Reader<float>&, std::span<const double>, int);
template std::optional<Brackets<double>> choose_brackets(Reader<double>&, std::span<const double>, int);
template Tally sweep_brackets(Reader<float>&, const Brackets<float>&, const Centre*);
template Tally sweep_brackets(Reader<double>&, const Brackets<double>&, const Centre*);
template void select_in_brackets(Reader<float>&, const Brackets<float>&, const Tally&, std::span<Wanted<float>>);
template void select_in_brackets(Reader<double>&, const Brackets<double>&, const Tally&, std::span<Wanted<double>>);

}  // namespace spotter::detail::statistics::cpu

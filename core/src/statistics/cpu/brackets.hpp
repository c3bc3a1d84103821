#pragma once

// Selection in one pass, for a few percentiles: a sample tells roughly where each lies, the pass keeps only the values
// near there and counts the others, and the exact counts then locate each rank among the few that were kept.

#include <optional>
#include <vector>

#include "statistics/cpu/reader.hpp"

namespace spotter::detail::statistics::cpu {

/// From a sample of the `planned` size, ranges that very likely hold the minimum, each of the ascending `fractions`,
/// and the maximum. None if they would be too many, or hold too much of the tensor, to be of use. `room` is as
/// Reader::room().
template <class T>
std::vector<Range> sample_ranges(Reader<T>& reader, std::span<const double> fractions, std::int64_t planned,
                                 double room);

/// A filter that keeps the ranges, which may overlap, and little else. Null if they are none or too many, or seem to
/// hold more than `room`.
template <class T>
std::optional<Filter<T>> filter_for(Reader<T>& reader, const std::vector<Range>& ranges, double room);

/// Makes the values that the filter keeps the reader's candidates. Sums moments too unless `centre` is null.
/// The tally has no extrema.
template <class T>
Tally filter_pass(Reader<T>& reader, const Filter<T>& filter, const Centre* centre);

/// The candidates from the lower end of one bracket to that of the next.
template <class T>
struct Segment {
  std::span<T> values;
  /// As much room, to select in.
  T* spare;
  /// The candidates in earlier segments.
  std::int64_t before;
};

/// After a filter_pass() that did not overflow, sorts the candidates into a segment for each bracket.
template <class T>
std::vector<Segment<T>> split_by_bracket(const Reader<T>& reader, const Filter<T>& filter);

/// Looks for each wanted rank in its range. Place 0 is the minimum, then come two for each fraction, and then the
/// maximum. A rank that lies elsewhere gets NaN. Destroys the segments.
template <class T>
void select_in_brackets(const Filter<T>& filter, const Tally& tally, std::span<const Segment<T>> segments,
                        std::span<const Range> ranges, std::span<Wanted<T>> wanted);

}  // namespace spotter::detail::statistics::cpu

// Makes one record of those of several tensors.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <spotter/runtime/error.hpp>
#include <spotter/statistics/merge.hpp>

#include "runtime/cpu/denormals.hpp"
#include "statistics/batch.hpp"
#include "statistics/table.hpp"

namespace spotter {

using namespace detail::statistics;

namespace {

struct Member {
  std::int64_t size;
  double divisor;
  std::size_t row;
  const double* record = nullptr;

  [[nodiscard]] const RecordHead& head() const { return *reinterpret_cast<const RecordHead*>(record); }
  [[nodiscard]] double finite() const {
    return static_cast<double>(size) - head().nans - head().posinfs - head().neginfs;
  }
  /// The sums of equal values may be about any shift, and so hold nothing but rounding.
  [[nodiscard]] RecordHead moments() const {
    RecordHead own = head();
    if (own.min != own.max) return own;
    own.shift = own.min * own.scale;
    own.sum = own.squares = own.cubes = own.fourths = 0;
    return own;
  }
  /// From the unit of its moments to that of `whole`.
  [[nodiscard]] long double factor(const RecordHead& whole) const {
    return static_cast<long double>(whole.scale) / head().scale / divisor;
  }
};

/// Moves every member's sums to the mean of all. Each member has a finite value.
void merge_moments(std::span<const Member> members, bool higher, RecordHead& whole) {
  whole.scale = Centre::scale_for(std::max(-whole.min, whole.max));
  long double count = 0, total = 0;
  for (const Member& member : members) {
    count += member.finite();
    const RecordHead own = member.moments();
    total += (static_cast<long double>(own.shift) * member.finite() + own.sum) * member.factor(whole);
  }
  whole.shift = static_cast<double>(total / count);
  for (const Member& member : members) {
    const RecordHead own = member.moments();
    const long double factor = member.factor(whole);
    RecordHead scaled{};
    scaled.sum = static_cast<double>(own.sum * factor);
    scaled.squares = static_cast<double>(own.squares * factor * factor);
    const auto offset = static_cast<double>(own.shift * factor - whole.shift);
    whole.sum += scaled.sum + member.finite() * offset;
    whole.squares += scaled.squares + offset * (2 * scaled.sum + member.finite() * offset);
    whole.magnitudes += static_cast<double>(own.magnitudes * factor);
    if (!higher) continue;
    scaled.cubes = static_cast<double>(own.cubes * factor * factor * factor);
    scaled.fourths = static_cast<double>(own.fourths * factor * factor * factor * factor);
    const HigherSums moved = HigherSums::moved(scaled, member.finite(), offset);
    whole.cubes += moved.cubes;
    whole.fourths += moved.fourths;
  }
}

/// The result's divisor is 1.
std::vector<double> merge_records(std::vector<Member> members, const Request& request) {
  const RecordLayout layout = request.layout();
  std::vector<double> record(layout.width());
  std::fill(record.begin() + RecordLayout::order(), record.begin() + layout.histogram(), NAN);
  auto& whole = *reinterpret_cast<RecordHead*>(record.data());
  std::uint64_t hash = 0;
  for (const Member& member : members) {
    for (const auto count : {&RecordHead::nans, &RecordHead::posinfs, &RecordHead::neginfs, &RecordHead::zeros})
      whole.*count += member.head().*count;
    if (!request.fingerprint) continue;
    const double own = fingerprint::finish(member.record + layout.hash(), static_cast<double>(member.size));
    hash = fingerprint::mix(hash + static_cast<std::uint64_t>(own));
  }
  if (request.fingerprint) fingerprint::store(hash, &record[layout.hash()]);

  std::erase_if(members, [](const Member& member) { return member.finite() == 0; });
  whole.min = HUGE_VAL;
  whole.max = -HUGE_VAL;
  for (const Member& member : members) {
    whole.min = std::min(whole.min, member.head().min / member.divisor);
    whole.max = std::max(whole.max, member.head().max / member.divisor);
    for (int index = layout.exponents(); index < layout.hash(); ++index) record[index] += member.record[index];
  }
  if (request.moments && !members.empty()) merge_moments(members, request.kurtosis, whole);
  return record;
}

}  // namespace

Value merge_statistic(Statistic statistic, const std::vector<std::vector<StatisticsRow>>& groups,
                      const std::shared_ptr<const Axis>& axis) {
  if (groups.empty() || std::ranges::any_of(groups, &std::vector<StatisticsRow>::empty))
    throw ArgumentError{"merge_statistic: it needs at least one group, and a tensor in each."};
  const Contents& first = Batch::contents_of(groups[0][0].results);
  const Value sample = groups[0][0].results[statistic];
  StatisticsOptions options = first.options;
  std::vector<Value> records;
  std::vector<std::vector<Member>> all_members;
  for (const std::vector<StatisticsRow>& group : groups) {
    std::vector<Member>& members = all_members.emplace_back();
    for (const auto& [results, index] : group) {
      const Contents& contents = Batch::contents_of(results);
      options.divisor = contents.options.divisor;
      if (index >= results.size() || options != contents.options) {
        throw ArgumentError{
            fmt::format("merge_statistic: a call has no tensor {}, or other options than the first call.", index)};
      }
      const RecordPlace& place = contents.places[index];
      members.push_back({place.size, options.divisor, place.row});
      records.push_back(contents.records[place.group]);
    }
  }

  const Description& description = describe(statistic);
  Axes axes{axis};
  if (description.axis != nullptr) axes.push_back(std::make_shared<const Axis>(description.axis(options)));
  Shape shape = sample.shape();
  shape[0] = std::ssize(groups);
  auto formula = [all_members = std::move(all_members), request = first.request, options, &description](
                     auto sources, std::span<double> result) mutable {
    const KeepDenormals ieee;
    const std::size_t length = result.size() / all_members.size();
    for (auto source = sources.begin(); std::vector<Member> & members : all_members) {
      std::int64_t size = 0;
      for (Member& member : members) {
        member.record = source++->data() + member.row * request.layout().width();
        if (std::isnan(member.head().nans))
          throw ArgumentError{"merge_statistic: a plan's graph has not been replayed."};
        size += member.size;
      }
      const bool alone = members.size() == 1;
      const std::vector<double> merged = alone ? std::vector<double>{} : merge_records(members, request);
      options.divisor = alone ? members[0].divisor : 1;
      finish(description, alone ? members[0].record : merged.data(), size, request, options, result.first(length));
      result = result.subspan(length);
    }
  };
  return Value::derive(std::move(records), shape, sample.dtype(), std::move(formula)).with_axes(std::move(axes));
}

}  // namespace spotter

#include <fmt/format.h>

#include <boost/accumulators/framework/accumulator_set.hpp>
#include <boost/accumulators/framework/features.hpp>
#include <boost/accumulators/statistics/max.hpp>
#include <boost/accumulators/statistics/min.hpp>
#include <boost/accumulators/statistics/weighted_sum.hpp>
#include <boost/accumulators/statistics/weighted_variance.hpp>
#include <cmath>
#include <deque>
#include <limits>
#include <spotter/runtime/error.hpp>
#include <spotter/training/summary.hpp>

namespace spotter {
namespace {

namespace acc = boost::accumulators;
namespace tag = acc::tag;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

/// Gives the one number in a Boost accumulator to a Serializer.
struct FieldArchive {
  const Serializer& fields;
  const char* name;

  void operator&(double& field) const { fields(name, field); }
  void operator&(std::size_t& field) const { fields(name, field); }
};

/// The part of a window whose values have arrived.
class Totals {
 public:
  void add(double value, double weight) {
    set_(value, acc::weight = weight);
    has_nan_ |= std::isnan(value);
    has_finite_ |= std::isfinite(value);
  }

  [[nodiscard]] bool empty() const { return acc::count(set_) == 0; }
  [[nodiscard]] bool defined() const { return !empty() && !has_nan_; }

  [[nodiscard]] double sum() const { return acc::weighted_sum(set_); }

  // Rounding would otherwise make one window of a constant differ from the next, and count as an improvement.
  [[nodiscard]] double mean() const { return min() == max() ? min() : sum() / acc::sum_of_weights(set_); }

  [[nodiscard]] double std() const {
    if (std::isinf(min()) || std::isinf(max())) return not_a_number;
    return min() == max() ? 0 : std::sqrt(acc::weighted_variance(set_));
  }

  // Boost's extrema start from the largest finite numbers, which an infinity does not displace.
  [[nodiscard]] double min() const { return !has_finite_ && sum() == infinity ? infinity : acc::min(set_); }
  [[nodiscard]] double max() const { return !has_finite_ && sum() == -infinity ? -infinity : acc::max(set_); }

  void serialize(const Serializer& fields) {
    serialize<tag::count>({fields, "count"});
    serialize<tag::sum_of_weights>({fields, "weight"});
    serialize<tag::weighted_sum>({fields, "sum"});
    serialize<tag::immediate_weighted_mean>({fields, "mean"});
    serialize<tag::weighted_variance>({fields, "variance"});
    serialize<tag::min>({fields, "min"});
    serialize<tag::max>({fields, "max"});
    fields("has_nan", has_nan_);
    fields("has_finite", has_finite_);
  }

 private:
  template <class Feature>
  void serialize(FieldArchive archive) {
    set_.extract<Feature>().serialize(archive, 0);
  }

  acc::accumulator_set<double, acc::features<tag::weighted_sum, tag::weighted_variance, tag::min, tag::max>, double>
      set_;
  bool has_nan_ = false;
  bool has_finite_ = false;
};

}  // namespace

/// Values join the totals strictly in order, so the results do not depend on when each arrives.
struct Summary::Impl {
  Totals totals;
  std::deque<Value> pending;
  std::deque<double> weights;

  void take_next() {
    totals.add(pending.front().item(), weights.front());
    pending.pop_front();
    weights.pop_front();
  }

  template <double (Totals::*Measure)() const>
  [[nodiscard]] Value result() const {
    const auto read = [](const Totals& all) { return all.defined() ? (all.*Measure)() : not_a_number; };
    if (pending.empty()) return read(totals);
    auto formula = [read, arrived = totals, rest = weights](std::span<const std::span<const double>> values,
                                                            std::span<double> out) {
      Totals all = arrived;
      for (std::size_t i = 0; i < values.size(); ++i) all.add(values[i][0], rest[i]);
      out[0] = read(all);
    };
    return Value::derive({pending.begin(), pending.end()}, Shape{}, DType::float64, std::move(formula));
  }
};

Summary::Summary() : impl_{std::make_unique<Impl>()} {}
Summary::Summary(const Summary& other) : impl_{std::make_unique<Impl>(*other.impl_)} {}
Summary::~Summary() = default;

Summary& Summary::operator=(const Summary& other) {
  if (this == &other) return *this;
  impl_ = std::make_unique<Impl>(*other.impl_);
  return *this;
}

void Summary::add(const Value& value, double weight) {
  if (value.size() != 1) {
    throw ArgumentError{fmt::format("Summary: the value has shape {}, but only single numbers can be averaged.",
                                    to_string(value.shape()))};
  }
  if (!std::isfinite(weight) || weight < 0) {
    throw ArgumentError{fmt::format("Summary: the weight is {}. Give a finite one that is not negative.", weight)};
  }
  if (weight == 0) return;
  while (!impl_->pending.empty() && impl_->pending.front().ready()) impl_->take_next();
  if (impl_->pending.empty() && value.ready()) return impl_->totals.add(value.item(), weight);
  impl_->pending.push_back(value);
  impl_->weights.push_back(weight);
}

bool Summary::empty() const { return impl_->totals.empty() && impl_->pending.empty(); }

void Summary::clear() {
  impl_->totals = Totals{};
  impl_->pending.clear();
  impl_->weights.clear();
}

Value Summary::mean() const { return impl_->result<&Totals::mean>(); }
Value Summary::sum() const { return impl_->result<&Totals::sum>(); }
Value Summary::std() const { return impl_->result<&Totals::std>(); }
Value Summary::min() const { return impl_->result<&Totals::min>(); }
Value Summary::max() const { return impl_->result<&Totals::max>(); }

void Summary::serialize(const Serializer& fields) {
  if (fields.loading()) clear();
  while (fields.saving() && !impl_->pending.empty()) impl_->take_next();
  impl_->totals.serialize(fields);
}

}  // namespace spotter

#include <fmt/format.h>
#include <spotter/extensions/micro_average.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/text.hpp>

#include <spotter/training/column.hpp>

namespace spotter {

MicroAverage::MicroAverage(std::string numerator, std::string denominator, std::string_view result, Interval window)
    : numerator_{std::move(numerator)},
      denominator_{std::move(denominator)},
      result_{'/' + full_key(result)},
      window_{window} {
  if (window.length() == 0) {
    throw ArgumentError{fmt::format("MicroAverage {}: the window must be longer than zero.", in_quotes(result))};
  }
}

ExtensionOptions MicroAverage::defaults() const { return {.priority = priority::editor}; }

void MicroAverage::initialize(Context& context) { last_iteration_ = context.progress().iteration; }

void MicroAverage::run(Context& context) {
  const auto refuse = [&](const std::string& reason) {
    throw ArgumentError{fmt::format("MicroAverage {}: {}", in_quotes(result_.substr(1)), reason)};
  };
  if (context.progress().iteration > last_iteration_ + 1) {
    refuse("its trigger left out a step. Give the window to the constructor, and no trigger to extend().");
  }
  last_iteration_ = context.progress().iteration;

  for (Term* term : {&numerator_, &denominator_}) {
    const Observation::Entry* entry = context.observation().find(term->key);
    if (entry == nullptr) continue;
    if (entry->value.size() != 1) {
      refuse(fmt::format("{} has shape {}. Report its sum.", in_quotes(term->key), to_string(entry->value.shape())));
    }
    term->values.add(entry->value);
  }

  if (!window_.crossed(context.previous(), context.progress())) return;
  if (numerator_.values.empty() && denominator_.values.empty()) return;
  for (const Term* term : {&numerator_, &denominator_}) {
    if (term->values.empty()) refuse(fmt::format("{} was not reported in a whole window.", in_quotes(term->key)));
  }
  context.report(result_, Value::derive({numerator_.values.sum(), denominator_.values.sum()}, {}, DType::float64,
                                        [](auto sums, auto ratio) { ratio[0] = sums[0][0] / sums[1][0]; }));
  numerator_.values.clear();
  denominator_.values.clear();
}

void MicroAverage::serialize(const Serializer& fields) {
  numerator_.values.serialize(fields.child("numerator"));
  denominator_.values.serialize(fields.child("denominator"));
}

}  // namespace spotter

#include <fmt/format.h>
#include <algorithm>
#include <set>
#include <spotter/extensions/diagnosis.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/text.hpp>
#include <utility>

#include "health/rules.hpp"
#include "health/sample.hpp"

namespace spotter {
namespace {

namespace health = detail::health;

/// What is known about one tensor under one rule.
struct TensorState {
  double faults_in_a_row = 0;
  /// The iteration of the first of those.
  double since = 0;
  bool reported = false;
  std::vector<double> memory{};
};

struct RuleState {
  HealthRule rule;
  std::map<std::string, TensorState> tensors{};

  /// As two fields, since a model may have thousands of tensors.
  void serialize(const Serializer& fields) {
    std::string names;
    std::vector<double> numbers;
    for (const auto& [name, known] : tensors) {
      names.append(name) += '\0';
      numbers.insert(numbers.end(), {known.faults_in_a_row, known.since, known.reported ? 1.0 : 0.0,
                                     static_cast<double>(known.memory.size())});
      numbers.insert(numbers.end(), known.memory.begin(), known.memory.end());
    }
    fields("tensors", names);
    fields("numbers", numbers);
    if (!fields.loading()) return;
    tensors.clear();
    std::size_t next = 0;
    for (std::size_t start = 0, end = 0; (end = names.find('\0', start)) != std::string::npos; start = end + 1) {
      TensorState& known = tensors[names.substr(start, end - start)] = {numbers.at(next), numbers.at(next + 1),
                                                                        numbers.at(next + 2) == 1};
      const double count = numbers.at(next + 3);
      for (next += 4; static_cast<double>(known.memory.size()) < count;) known.memory.push_back(numbers.at(next++));
    }
  }
};

}  // namespace

/// One rule applied to one sample: counts its verdicts, and makes a finding once a fault has lasted.
class detail::health::RuleEvaluation final : public Verdicts {
 public:
  RuleEvaluation(const Diagnosis& diagnosis, RuleState& state, std::int64_t iteration, std::vector<Finding>& findings)
      : diagnosis_{diagnosis}, state_{state}, iteration_{iteration}, findings_{findings} {}

  void judge(const std::string& tensor, bool faulty, const std::function<std::string()>& evidence) override {
    constexpr double min_verdicts = 3;
    if (!faulty) {
      if (const auto known = state_.tensors.find(tensor); known != state_.tensors.end())
        known->second.faults_in_a_row = 0;
      return;
    }
    TensorState& known = state_.tensors[tensor];
    if (known.faults_in_a_row++ == 0) known.since = static_cast<double>(iteration_);
    const HealthRule& rule = state_.rule;
    const auto since = static_cast<std::int64_t>(known.since);
    if (known.reported || iteration_ - since < rule.patience ||
        (rule.patience > 0 && known.faults_in_a_row < min_verdicts))
      return;
    conclude(tensor, since, evidence());
  }

  void conclude(const std::string& tensor, std::int64_t since, const std::string& evidence) override {
    if (std::exchange(state_.tensors[tensor].reported, true)) return;
    Finding finding{state_.rule.name, tensor, since, evidence, state_.rule.advice, iteration_};
    if (!diagnosis_.ignores(finding)) findings_.push_back(std::move(finding));
  }

  std::span<double> memory(const std::string& tensor, std::size_t count) override {
    std::vector<double>& numbers = state_.tensors[tensor].memory;
    numbers.resize(count, TensorHealth::unknown);
    return numbers;
  }

 private:
  const Diagnosis& diagnosis_;
  RuleState& state_;
  std::int64_t iteration_;
  std::vector<Finding>& findings_;
};

struct Diagnosis::Impl {
  DiagnosisOptions options;
  /// The first is "non-finite".
  std::vector<RuleState> rules{};
};

Diagnosis::Diagnosis(DiagnosisOptions options) : impl_{new Impl{std::move(options)}} {
  std::vector<RuleState>& rules = impl_->rules;
  for (HealthRule& rule : health::built_in_rules(impl_->options)) rules.push_back({std::move(rule)});
  std::set<std::string> names;
  for (const HealthRule& rule : impl_->options.rules) {
    if (!rule.apply || rule.name.empty() || !names.insert(rule.name).second) {
      throw ArgumentError{
          fmt::format("The health rule {} needs a function, and a name of its own.", in_quotes(rule.name))};
    }
    const auto same = std::ranges::find_if(rules, [&](const RuleState& known) { return known.rule.name == rule.name; });
    (same != rules.end() ? *same : rules.emplace_back()).rule = rule;
  }
}
Diagnosis::Diagnosis(Diagnosis&&) noexcept = default;
Diagnosis::~Diagnosis() = default;

std::vector<Finding> Diagnosis::examine(std::int64_t iteration, std::span<const Observation::Entry> values) {
  const HealthSample sample = health::sample_of(iteration, values);
  // Beside a NaN, the other statistics cover only the values that are left, so only "non-finite" is applied.
  const std::size_t count = health::is_broken(sample, impl_->options) ? 1 : impl_->rules.size();
  std::vector<Finding> findings;
  for (RuleState& state : std::span{impl_->rules}.first(count)) {
    health::RuleEvaluation evaluation{*this, state, iteration, findings};
    state.rule.apply(sample, evaluation);
  }
  return findings;
}

bool Diagnosis::ignores(const Finding& finding) const {
  const std::vector<std::string>& patterns = impl_->options.ignore;
  return matches_any(patterns, finding.rule) || matches_any(patterns, finding.rule + ':' + finding.tensor);
}

void Diagnosis::forget_non_finite() { impl_->rules.front().tensors.clear(); }

void Diagnosis::serialize(const Serializer& fields) {
  for (RuleState& state : impl_->rules) {
    if (fields.saving() || fields.contains(state.rule.name)) state.serialize(fields.child(state.rule.name));
  }
}

std::vector<std::string> detail::health::group_findings(std::span<const Finding> findings) {
  std::map<std::string_view, std::set<std::string_view>> tensors;
  for (const Finding& finding : findings) tensors[finding.rule].insert(finding.tensor);
  std::vector<std::string> lines;
  for (const Finding& first : findings) {
    const auto group = tensors.extract(first.rule);
    if (!group) continue;
    const std::size_t count = group.mapped().size();
    lines.push_back(count == 1 ? to_string(first)
                               : fmt::format("{} in {} tensors, first {} from iteration {}: {} {}",
                                             printable(first.rule), count, in_quotes(first.tensor), first.iteration,
                                             printable(first.evidence), printable(first.advice)));
  }
  return lines;
}

}  // namespace spotter

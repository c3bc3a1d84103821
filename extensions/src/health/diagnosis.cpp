#include <algorithm>
#include <set>
#include <spotter/extensions/diagnosis.hpp>
#include <spotter/runtime/error.hpp>

#include "health/rules.hpp"
#include "health/sample.hpp"
#include "support/patterns.hpp"
#include "support/text.hpp"

namespace spotter {
namespace {

/// What is known about one tensor under one rule.
struct Case {
  /// Of the verdicts in a row that found the fault.
  double count = 0;
  double since = 0;
  bool given = false;
  std::vector<double> memory{};
};

struct Docket {
  HealthRule rule;
  std::map<std::string, Case> cases{};

  /// As two fields, since a model may have thousands of tensors.
  void serialize(const Serializer& fields) {
    std::string names;
    std::vector<double> numbers;
    for (const auto& [name, known] : cases) {
      names.append(name) += '\0';
      numbers.insert(numbers.end(),
                     {known.count, known.since, known.given ? 1.0 : 0.0, static_cast<double>(known.memory.size())});
      numbers.insert(numbers.end(), known.memory.begin(), known.memory.end());
    }
    fields("tensors", names);
    fields("numbers", numbers);
    if (!fields.loading()) return;
    cases.clear();
    std::size_t next = 0;
    for (std::size_t start = 0, end = 0; (end = names.find('\0', start)) != std::string::npos; start = end + 1) {
      Case& known =
          cases[names.substr(start, end - start)] = {numbers.at(next), numbers.at(next + 1), numbers.at(next + 2) == 1};
      const double count = numbers.at(next + 3);
      for (next += 4; static_cast<double>(known.memory.size()) < count;) known.memory.push_back(numbers.at(next++));
    }
  }
};

}  // namespace

class detail::Hearing final : public Verdicts {
 public:
  Hearing(const Diagnosis& diagnosis, Docket& docket, std::int64_t iteration, std::vector<Finding>& findings)
      : diagnosis_{diagnosis}, docket_{docket}, iteration_{iteration}, findings_{findings} {}

  void judge(const std::string& tensor, bool faulty, const std::function<std::string()>& evidence) override {
    constexpr double fewest_verdicts = 3;
    if (!faulty) {
      if (const auto known = docket_.cases.find(tensor); known != docket_.cases.end()) known->second.count = 0;
      return;
    }
    Case& known = docket_.cases[tensor];
    if (known.count++ == 0) known.since = static_cast<double>(iteration_);
    const HealthRule& rule = docket_.rule;
    const auto since = static_cast<std::int64_t>(known.since);
    if (known.given || iteration_ - since < rule.patience || (rule.patience > 0 && known.count < fewest_verdicts))
      return;
    known.given = true;
    Finding finding{rule.name, tensor, since, evidence(), rule.advice, iteration_};
    if (!diagnosis_.ignores(finding)) findings_.push_back(std::move(finding));
  }

  std::span<double> memory(const std::string& tensor, std::size_t count) override {
    std::vector<double>& numbers = docket_.cases[tensor].memory;
    numbers.resize(count, TensorHealth::unknown);
    return numbers;
  }

 private:
  const Diagnosis& diagnosis_;
  Docket& docket_;
  std::int64_t iteration_;
  std::vector<Finding>& findings_;
};

struct Diagnosis::Impl {
  DiagnosisOptions options;
  /// The first is "non-finite".
  std::vector<Docket> dockets{};
};

Diagnosis::Diagnosis(DiagnosisOptions options) : impl_{new Impl{std::move(options)}} {
  const HealthThresholds& limits = impl_->options.thresholds;
  std::vector<Docket>& dockets = impl_->dockets;
  for (const auto& rules :
       {{health::non_finite_rule(impl_->options)}, health::tensor_rules(limits), health::loss_rules(limits)}) {
    for (const HealthRule& rule : rules) dockets.push_back({rule});
  }
  std::set<std::string> names;
  for (const HealthRule& rule : impl_->options.rules) {
    if (!rule.apply || rule.name.empty() || !names.insert(rule.name).second) {
      throw ArgumentError{
          fmt::format("The health rule {} needs a function, and a name of its own.", in_quotes(rule.name))};
    }
    const auto same = std::ranges::find_if(dockets, [&](const Docket& known) { return known.rule.name == rule.name; });
    (same != dockets.end() ? *same : dockets.emplace_back()).rule = rule;
  }
}
Diagnosis::Diagnosis(Diagnosis&&) noexcept = default;
Diagnosis::~Diagnosis() = default;

std::vector<Finding> Diagnosis::examine(std::int64_t iteration, std::span<const Observation::Entry> values) {
  const HealthSample sample = health::sample_of(iteration, values);
  // Beside a NaN, statistics are of whatever values are left, and say nothing more.
  const std::size_t rules = health::is_broken(sample, impl_->options) ? 1 : impl_->dockets.size();
  std::vector<Finding> findings;
  for (Docket& docket : std::span{impl_->dockets}.first(rules)) {
    detail::Hearing hearing{*this, docket, iteration, findings};
    docket.rule.apply(sample, hearing);
  }
  return findings;
}

bool Diagnosis::ignores(const Finding& finding) const {
  const std::vector<std::string>& patterns = impl_->options.ignore;
  return matches_any(patterns, finding.rule) || matches_any(patterns, finding.rule + ':' + finding.tensor);
}

void Diagnosis::forget_non_finite() { impl_->dockets.front().cases.clear(); }

void Diagnosis::serialize(const Serializer& fields) {
  for (Docket& docket : impl_->dockets) {
    if (fields.saving() || fields.contains(docket.rule.name)) docket.serialize(fields.child(docket.rule.name));
  }
}

}  // namespace spotter

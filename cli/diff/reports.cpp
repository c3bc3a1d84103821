// Two reports: where they part, which tensors differ most, and how the gap grows.

#include <array>
#include <spotter/runtime/error.hpp>

#include "diff/comparison.hpp"
#include "diff/paired_reports.hpp"
#include "support/clock_keys.hpp"
#include "table.hpp"

namespace spotter::cli {

using namespace detail::support;

namespace {

/// The parts of a step whose gaps are followed over time.
constexpr std::array part_names{"weights", "outputs", "loss", "gradients"};

std::optional<std::size_t> part_of(Stage stage) {
  if (stage == Stage::weights || stage == Stage::updated_weights) return 0;
  if (stage == Stage::outputs) return 1;
  if (stage == Stage::loss) return 2;
  return stage == Stage::gradients ? std::optional<std::size_t>{3} : std::nullopt;
}

/// A tensor, or a key without labels, that differs.
struct Differing {
  std::string tensor{}, key{};
  std::int64_t since = INT64_MAX;
  UnequalCell worst{};

  void note(std::int64_t from, const UnequalCell& cell, const std::string& under) {
    if (since == INT64_MAX || cell.gap > worst.gap) {
      worst = cell;
      key = under;
    }
    since = std::min(since, from);
  }
};

/// What one pass over all cells finds.
struct Survey {
  Survey(const PairedReports& reports, double rtol) {
    for (const PairedColumn& column : reports.columns) add(reports, column, rtol);
  }

  void add(const PairedReports& reports, const PairedColumn& column, double rtol) {
    const ReportColumn& a = *column.a;
    const std::optional<std::size_t> part = part_of(column.stage);
    std::vector<Differing> by_label(a.info().labels() == Labels::none ? 1 : a.shape[0]);
    const PairedReports::Counts counts = reports.walk(column, [&](const UnequalCell& cell) {
      largest_gap = std::max(largest_gap, cell.gap);
      if (part) gaps[cell.iteration][*part] = std::max(gaps[cell.iteration][*part], cell.gap);
      if (rtol > 0 && cell.gap <= rtol) return;
      first.note(column, cell);
      by_label[cell.label].note(cell.iteration, cell, a.key);
    });
    for (std::size_t index = 0; index < by_label.size(); ++index) {
      if (by_label[index].since == INT64_MAX) continue;
      const std::string tensor = column.label(index);
      Differing& all = differing.try_emplace({tensor, tensor.empty() ? a.key : ""}, Differing{tensor}).first->second;
      all.note(by_label[index].since, by_label[index].worst, a.key);
    }
    if (counts.only_a > 0) partly_a.push_back(a.key);
    if (counts.only_b > 0) partly_b.push_back(a.key);
    // Any two reports have sizes and epochs.
    if (a.constant || a.key == epoch_key || counts.both == 0) return;
    values += counts.both;
    tensor_values += a.info().labels() == Labels::none ? 0 : counts.both;
    if (part && shared[*part].empty())
      std::ranges::set_intersection(a.iterations, column.b->iterations, std::back_inserter(shared[*part]));
  }

  FirstDifference first;
  std::map<std::pair<std::string, std::string>, Differing> differing;
  /// By iteration, and then by part.
  std::map<std::int64_t, std::array<double, part_names.size()>> gaps;
  /// The iterations at which both runs reported each part.
  std::array<std::vector<std::int64_t>, part_names.size()> shared;
  /// Keys with cells that only one run reported, in rows that both have.
  std::vector<std::string> partly_a, partly_b;
  std::int64_t values = 0, tensor_values = 0;
  double largest_gap = 0;
};

std::string value_text(double value, std::string_view format = "{}") {
  return ReportReader::absent(value) ? "absent" : fmt::format(fmt::runtime(format), value);
}

std::string gap_text(double gap) { return fmt::format("{:.2g}", gap); }

void add_first(const Survey& survey, const DiffOptions& options, Comparison& result) {
  const std::optional<Difference>& first = survey.first.found();
  if (!first) {
    result.text =
        fmt::format("The runs agree {} in the {} values that both have.", tolerance_text(options), survey.values);
    if (options.rtol > 0) result.text += fmt::format(" The largest gap is {}.", gap_text(survey.largest_gap));
    result.text += survey.tensor_values > 0 ? "\n" : " None of them is a tensor's.\n";
    return;
  }
  result.differs = true;
  result.json["first"] = {{"iteration", first->iteration},
                          {"tensor", first->tensor},
                          {"key", first->key},
                          {"a", json_number(first->a)},
                          {"b", json_number(first->b)}};
  result.text = fmt::format("The runs first differ at iteration {}, in {}{}.\n  A: {}\n  B: {}\n", first->iteration,
                            printable(first->key), first->tensor.empty() ? "" : " of " + printable(first->tensor),
                            value_text(first->a), value_text(first->b));
}

void add_largest(const Survey& survey, Comparison& result) {
  constexpr std::size_t rows = 10;
  std::vector<Differing> all;
  all.reserve(survey.differing.size());
  for (const auto& [name, one] : survey.differing) all.push_back(one);
  std::ranges::stable_sort(all, {}, [](const Differing& one) { return std::pair{-one.worst.gap, one.since}; });
  Table table{{"tensor", "key", "gap", "at", "A", "B", "differs from"}, 2};
  for (const auto& [tensor, key, since, worst] : all) {
    result.json["tensors"].push_back({{"tensor", tensor},
                                      {"key", key},
                                      {"gap", json_number(worst.gap)},
                                      {"iteration", worst.iteration},
                                      {"a", json_number(worst.a)},
                                      {"b", json_number(worst.b)},
                                      {"since", since}});
    if (result.json["tensors"].size() > rows) continue;
    table.add({printable(tensor), printable(key), worst.gap > 0 ? gap_text(worst.gap) : "-",
               std::to_string(worst.iteration), value_text(worst.a, "{:.6g}"), value_text(worst.b, "{:.6g}"),
               std::to_string(since)});
  }
  result.text +=
      fmt::format("\nWhat differs most ({} of {}):\n{}", std::min(rows, all.size()), all.size(), table.text());
}

/// At the first difference, then at ever longer steps among the iterations of the rarest part, and at the end.
void add_growth(const Survey& survey, Comparison& result) {
  const auto* const rarest = std::ranges::min_element(
      survey.shared, {}, [](const auto& iterations) { return iterations.empty() ? SIZE_MAX : iterations.size(); });
  if (rarest->empty()) return;
  std::set<std::int64_t> iterations{survey.first.found()->iteration};
  const auto later = std::ranges::upper_bound(*rarest, *iterations.begin());
  const std::ptrdiff_t count = rarest->end() - later;
  for (std::ptrdiff_t step = 1; step <= count; step *= count > 256 ? 4 : 2) iterations.insert(later[step - 1]);
  if (count > 0) iterations.insert(rarest->back());

  std::vector<std::string> heading{"iteration"};
  for (std::size_t part = 0; part < part_names.size(); ++part) {
    if (!survey.shared[part].empty()) heading.emplace_back(part_names[part]);
  }
  Table table{heading, 0};
  for (const std::int64_t iteration : iterations) {
    const auto gaps = survey.gaps.find(iteration);
    std::vector<std::string> row{std::to_string(iteration)};
    Json object{{"iteration", iteration}};
    for (std::size_t part = 0; part < part_names.size(); ++part) {
      const bool reported = std::ranges::binary_search(survey.shared[part], iteration);
      const double gap = gaps != survey.gaps.end() ? gaps->second[part] : 0;
      object[part_names[part]] = reported ? json_number(gap) : Json{};
      if (!survey.shared[part].empty()) row.push_back(reported ? gap_text(gap) : "-");
    }
    table.add(std::move(row));
    result.json["growth"].push_back(std::move(object));
  }
  result.text += "\nThe largest gap over time:\n" + table.text();
}

std::string describe_unpaired(std::string_view side, const Unpaired& only, const std::vector<std::string>& partly,
                              Json& json) {
  json = {{"keys", only.keys}, {"tensors", only.tensors}, {"iterations", Json::object()}, {"cells", partly}};
  std::vector<std::string> spans;
  for (const auto& [table, iterations] : only.iterations) {
    if (iterations.empty()) continue;
    json["iterations"][table] = iterations;
    spans.push_back(iterations.size() == 1 ? fmt::format("{} in {}", iterations[0], table)
                                           : fmt::format("{} from {} to {} in {}", iterations.size(),
                                                         iterations.front(), iterations.back(), table));
  }
  return list_line(fmt::format("Keys only in {}", side), only.keys) +
         list_line(fmt::format("Tensors only in {}", side), only.tensors) +
         list_line(fmt::format("Iterations only in {}", side), spans) +
         list_line(fmt::format("Keys with some values only in {}", side), partly);
}

/// Hyperparameters and devices, which may say why the runs differ.
std::vector<std::string> changed_settings(const ReportReader& a, const ReportReader& b) {
  const auto text = [](const auto& value) {
    return std::visit([](const auto& one) { return fmt::format("{}", one); }, value);
  };
  std::vector<std::string> changes;
  for (const auto& [name, value] : a.attributes()) {
    const auto other = b.attributes().find(name);
    if (other == b.attributes().end() || text(value) == text(other->second)) continue;
    if (!name.starts_with("spotter_") && !is_time(name))
      changes.push_back(fmt::format("{} {} / {}", name, text(value), text(other->second)));
  }
  return changes;
}

void add_notes(const PairedReports& reports, const Survey& survey, const std::vector<std::string>& settings,
               Comparison& result) {
  std::string notes = list_line("Settings that differ", settings);
  notes += describe_unpaired("A", reports.only_a, survey.partly_a, result.json["only_a"]);
  notes += describe_unpaired("B", reports.only_b, survey.partly_b, result.json["only_b"]);
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [key, reason] : reports.ignored) {
    if (key != elapsed_time_key) by_reason[reason].push_back(key);
  }
  for (const auto& [reason, keys] : by_reason) notes += list_line(fmt::format("Not compared ({})", reason), keys);
  notes += list_line("Given no gap, since their gradients are rounding error", reports.noise);
  if (!reports.only_a.tensors.empty() && !reports.only_b.tensors.empty())
    notes += "If those tensors are the same under other names, match them with --rename FROM=TO.\n";
  result.text += notes.empty() ? "" : '\n' + notes;
  result.json.update({{"ignored", reports.ignored}, {"noise", reports.noise}, {"settings", settings}});
}

}  // namespace

Comparison compare_reports(const ReportReader& a, const ReportReader& b, const DiffOptions& options) {
  PairedReports reports{a, b, options};
  reports.find_noise();
  const Survey survey{reports, options.rtol};
  if (survey.values == 0) {
    throw ArgumentError{
        fmt::format("The reports have nothing in common: no key{} has a value in both at one iteration. "
                    "See what they hold with spotter show, and match names with --rename FROM=TO.",
                    options.include.empty() && options.exclude.empty() ? "" : " that the patterns leave")};
  }
  Comparison result{false,
                    {{"kind", "reports"},
                     {"first", nullptr},
                     {"values", survey.values},
                     {"largest_gap", json_number(survey.largest_gap)},
                     {"tensors", Json::array()},
                     {"growth", Json::array()}},
                    {}};
  add_first(survey, options, result);
  if (result.differs) {
    add_largest(survey, result);
    add_growth(survey, result);
  } else if (options.rtol == 0) {
    reports.noise.clear();
  }
  add_notes(reports, survey, changed_settings(a, b), result);
  return result;
}

}  // namespace spotter::cli

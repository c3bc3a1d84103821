// Two checkpoints, tensor by tensor.

#include <spotter/runtime/error.hpp>

#include "diff/comparison.hpp"
#include "diff/distance.hpp"
#include "table.hpp"

namespace spotter::cli {

using namespace detail::support;

namespace {

struct Pair {
  std::string name;
  const CheckpointTensor* a;
  const CheckpointTensor* b;
  /// Absent if the shapes differ, or a type is one that Spotter cannot read.
  std::optional<Distance> distance{};
  /// What differs: "values", "shape", "dtype" or "bytes". Empty if they agree.
  std::string_view fault{};

  void compare(double rtol) {
    if (a->shape != b->shape) {
      fault = "shape";
    } else if (!a->dtype || !b->dtype) {
      fault = a->type_name != b->type_name ? "dtype" : is_identical(*a, *b) ? "" : "bytes";
    } else {
      distance = cli::distance(*a, *b);
      if (distance->unequal > 0 && (rtol == 0 || distance->relative > rtol)) fault = "values";
    }
  }

  [[nodiscard]] bool is_skipped() const { return !distance && fault != "shape"; }

  /// Rises from the worst to the best.
  [[nodiscard]] double sort_key(std::string_view column) const {
    if (column == "name") return 0;
    if (!distance) return fault.empty() ? HUGE_VAL : -HUGE_VAL;
    if (column == "cosine") return std::isnan(distance->cosine) ? -HUGE_VAL : distance->cosine;
    return column == "equal" ? distance->equal_share() : column == "largest" ? -distance->largest : -distance->relative;
  }
};

std::vector<std::string> names_of(const Checkpoint& checkpoint, bool with_files) {
  std::vector<std::string> names;
  names.reserve(checkpoint.tensors.size());
  for (const CheckpointTensor& tensor : checkpoint.tensors)
    names.push_back(with_files ? tensor.path.filename().string() + ':' + tensor.name : tensor.name);
  std::vector<std::string> sorted = names;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
    throw ArgumentError{fmt::format("One side has {} twice. Give the files of one checkpoint.", in_quotes(*twice))};
  return names;
}

bool is_one_array(const Checkpoint& checkpoint) {
  return checkpoint.tensors.size() == 1 && checkpoint.tensors[0].path.extension() == ".npy";
}

Json to_json(const Pair& pair) {
  Json object{{"name", pair.name},
              {"agrees", pair.fault.empty()},
              {"dtypes", Json::array({pair.a->type_name, pair.b->type_name})},
              {"shapes", Json::array({pair.a->shape, pair.b->shape})}};
  if (pair.is_skipped()) object["skipped"] = true;
  if (!pair.distance) return object;
  object.update({{"largest", json_number(pair.distance->largest)},
                 {"relative", json_number(pair.distance->relative)},
                 {"cosine", pair.distance->cosine},
                 {"equal", pair.distance->equal_share()}});
  return object;
}

/// The tensors that are not equal.
std::string table_of(const std::vector<Pair>& pairs) {
  const auto both = [](const std::string& a, const std::string& b) { return printable(a == b ? a : a + " / " + b); };
  const auto shape = [](const CheckpointTensor* one) { return fmt::format("[{}]", fmt::join(one->shape, ", ")); };
  Table table{{"name", "dtype", "shape", "largest", "relative", "cosine", "equal"}, 3};
  bool has_rows = false;
  for (const auto& [name, a, b, distance, fault] : pairs) {
    if (distance ? distance->unequal == 0 : fault.empty()) continue;
    has_rows = true;
    std::vector<std::string> row{printable(name), both(a->type_name, b->type_name), both(shape(a), shape(b))};
    if (distance) {
      // Rounded down, so that only equal tensors show 100%.
      row.insert(row.end(), {fmt::format("{:.4g}", distance->largest), fmt::format("{:.4g}", distance->relative),
                             fmt::format("{:.8f}", distance->cosine),
                             fmt::format("{:.2f}%", std::floor(1e4 * distance->equal_share()) / 100)});
    } else {
      row.push_back(fmt::format("other {}", fault));
    }
    table.add(std::move(row));
  }
  return has_rows ? table.text() + '\n' : "";
}

}  // namespace

Comparison compare_checkpoints(const Checkpoint& a, const Checkpoint& b, const DiffOptions& options,
                               std::string_view sort) {
  const bool with_files = a.repeats_names || b.repeats_names;
  const std::vector<std::string> names_a = names_of(a, with_files);
  // The array of a .npy file has only the file's name.
  const std::vector<std::string> names_b = is_one_array(a) && is_one_array(b) ? names_a : names_of(b, with_files);
  const PairedNames paired = pair_names(names_a, names_b, options.renames);
  const auto selects = [&](const Checkpoint& side, const std::vector<std::string>& names, std::size_t index) {
    const bool is_clock = side.is_snapshot && side.tensors[index].shape.empty() && is_time(names[index]);
    return !is_clock && side.selects(names[index], options.include, options.exclude);
  };
  std::vector<Pair> pairs;
  std::vector<std::string> only_a;
  std::vector<std::string> only_b;
  for (const auto& [in_a, in_b] : paired.both) {
    if (selects(a, names_a, in_a)) pairs.push_back({names_a[in_a], &a.tensors[in_a], &b.tensors[in_b]});
  }
  for (const std::size_t index : paired.only_a) {
    if (selects(a, names_a, index)) only_a.push_back(names_a[index]);
  }
  for (const std::size_t index : paired.only_b) {
    if (selects(b, names_b, index)) only_b.push_back(names_b[index]);
  }
  if (pairs.empty()) {
    const auto example = [](const auto& names) { return names.empty() ? "none" : in_quotes(names[0]) + " first"; };
    throw ArgumentError{fmt::format(
        "The checkpoints have no tensor in common{}: A has {}, and B has {}. {}.",
        paired.both.empty() ? "" : " that the patterns leave", example(names_a), example(names_b),
        paired.both.empty() ? "Match the names with --rename FROM=TO" : "A pattern must match a whole name")};
  }

  Json first;
  const auto note = [&](const std::string& tensor, std::string_view key) {
    if (first.is_null()) first = {{"iteration", nullptr}, {"tensor", tensor}, {"key", key}};
  };
  std::vector<std::string> skipped;
  for (Pair& pair : pairs) {
    pair.compare(options.rtol);
    if (!pair.fault.empty()) note(pair.name, pair.fault);
    if (pair.is_skipped()) skipped.push_back(pair.name);
  }
  if (!only_a.empty()) note(only_a[0], "only_a");
  if (!only_b.empty()) note(only_b[0], "only_b");
  std::ranges::stable_sort(pairs, {}, [&](const Pair& pair) { return pair.sort_key(sort); });

  Comparison result{!first.is_null(),
                    {{"kind", "checkpoints"},
                     {"first", first},
                     {"tensors", Json::array()},
                     {"only_a", {{"tensors", only_a}}},
                     {"only_b", {{"tensors", only_b}}}},
                    table_of(pairs)};
  for (const Pair& pair : pairs) result.json["tensors"].push_back(to_json(pair));
  result.text += list_line("Skipped for their type, and compared only as bytes", skipped) +
                 list_line("Only in A", only_a) + list_line("Only in B", only_b);
  result.text += fmt::format(
      "The checkpoints {}: {} of the {} tensors that both have agree {}.\n", result.differs ? "differ" : "agree",
      std::ranges::count(pairs, std::string_view{}, &Pair::fault), pairs.size(), tolerance_text(options));
  return result;
}

}  // namespace spotter::cli

#include <spotter/runtime/error.hpp>

#include "commands.hpp"
#include "diff/comparison.hpp"

namespace spotter::cli {
namespace {

DiffOptions options_of(const DiffFlags& flags) {
  if (flags.inputs.size() != 2) {
    throw ArgumentError{fmt::format(
        "diff takes two inputs, but got {}. For several files on a side, give their folder or a pattern in quotes.",
        flags.inputs.size())};
  }
  if (!std::isfinite(flags.rtol) || flags.rtol < 0)
    throw ArgumentError{fmt::format("--rtol must be a finite number from 0 up, but is {}.", flags.rtol)};
  DiffOptions options{.rtol = flags.rtol, .include = flags.include, .exclude = flags.exclude};
  for (const std::string& rule : flags.renames) {
    const std::size_t sign = rule.find('=');
    if (sign == std::string::npos)
      throw ArgumentError{fmt::format("--rename needs FROM=TO, such as fc1=up_proj, but got {}.", in_quotes(rule))};
    options.renames.emplace_back(rule.substr(0, sign), rule.substr(sign + 1));
  }
  return options;
}

Comparison compare(const DiffFlags& flags, const DiffOptions& options) {
  const std::filesystem::path path_a = report_path(flags.inputs[0]);
  const std::filesystem::path path_b = report_path(flags.inputs[1]);
  const std::optional<ReportReader> a = open_if_report(path_a);
  const std::optional<ReportReader> b = open_if_report(path_b);
  if (!a && !b) return compare_checkpoints(Checkpoint{{path_a}}, Checkpoint{{path_b}}, options, flags.sort);
  if (a && b) {
    if (!flags.sort.empty()) throw ArgumentError{"--sort is for checkpoints, and these are reports."};
    return compare_reports(*a, *b, options);
  }
  const std::filesystem::path& other = a ? path_b : path_a;
  const Checkpoint throws_unless_it_is_one{{other}};
  throw ArgumentError{fmt::format("{} is a report, but {} is a checkpoint. Give two of one kind.",
                                  in_quotes((a ? path_a : path_b).string()), in_quotes(other.string()))};
}

}  // namespace

bool diff(const DiffFlags& flags) {
  const Comparison result = compare(flags, options_of(flags));
  fmt::print("{}", flags.json ? detail::support::to_text(result.json) + '\n' : result.text);
  return result.differs;
}

}  // namespace spotter::cli

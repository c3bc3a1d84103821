#include <boost/algorithm/string/replace.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/files.hpp>

#include "commands.hpp"
#include "page/run_data.hpp"
#include "page_text.hpp"
#include "support/text.hpp"

namespace spotter::cli {
namespace {

constexpr double page_bytes = 8e6;

/// A report called report.h5 goes by its folder's name. Where that does not tell runs apart, each goes by its path.
std::vector<std::string> names_of(const std::vector<std::filesystem::path>& paths) {
  std::vector<std::string> names;
  names.reserve(paths.size());
  for (const auto& path : paths)
    names.push_back(path.stem() == "report"
                        ? std::filesystem::absolute(path).lexically_normal().parent_path().filename()
                        : path.stem());
  const bool clash =
      std::ranges::any_of(names, [&](const std::string& name) { return std::ranges::count(names, name) > 1; });
  return clash ? std::vector<std::string>{paths.begin(), paths.end()} : names;
}

}  // namespace

void html(const HtmlFlags& flags) {
  if (flags.output.extension() == ".h5" || std::ranges::any_of(flags.reports, [&](const auto& report) {
        std::error_code missing;
        return std::filesystem::equivalent(report, flags.output, missing);
      })) {
    throw ArgumentError{fmt::format("The output {} names a report. Give a name such as report.html.",
                                    in_quotes(flags.output.string()))};
  }
  const std::vector<std::string> names = names_of(flags.reports);
  Json runs = Json::array();
  for (std::size_t index = 0; index < names.size(); ++index) {
    runs.push_back(
        run_data(ReportReader{flags.reports[index]}, names[index], page_bytes / static_cast<double>(names.size())));
  }
  // With no "<" in it, no name can end the element that holds the data.
  const std::string data = boost::replace_all_copy(to_text(runs), "<", "\\u003c");
  replace_file(flags.output, boost::replace_first_copy(std::string{page_text}, "SPOTTER_DATA", data));
}

}  // namespace spotter::cli

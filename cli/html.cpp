#include <boost/algorithm/string/replace.hpp>
#include <chrono>
#include <csignal>
#include <functional>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/files.hpp>
#include <spotter/runtime/notice.hpp>
#include <thread>
#include <utility>

#include "commands.hpp"
#include "first_difference.hpp"
#include "page/page_text.hpp"
#include "page/run_data.hpp"
#include "support/text.hpp"
#include "tensor_names.hpp"

namespace spotter::cli {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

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

/// Each run, as JSON that can stand in a script element.
std::string page_data(const HtmlFlags& flags) {
  const std::vector<std::string> names = names_of(flags.reports);
  const std::vector<ReportReader> reports{flags.reports.begin(), flags.reports.end()};
  require_included(flags.include, reports.front());
  RunRequest request{"", page_bytes / static_cast<double>(reports.size()), flags.include, {}};
  std::vector<Json> partings(reports.size());
  for (std::size_t run = 1; run < reports.size(); ++run) {
    const std::optional<Difference> first = first_difference(reports.front(), reports[run]);
    if (!first) continue;
    request.marks.push_back(first->iteration);
    partings[run] = {{"iteration", first->iteration},
                     {"tensor", first->tensor},
                     {"key", first->key},
                     {"values", Json::array({fmt::format("{}", first->a), fmt::format("{}", first->b)})}};
  }
  Json runs = Json::array();
  for (std::size_t run = 0; run < reports.size(); ++run) {
    request.name = names[run];
    runs.push_back(run_data(reports[run], request));
    runs.back()["parting"] = partings[run];
  }
  // With no "<" in it, no name can end the element.
  return boost::replace_all_copy(to_text(runs), "<", "\\u003c");
}

/// A page with a stamp keeps looking for one with another. See follow.js.
void write_page(const std::filesystem::path& output, const std::string& data, const std::string& stamp = "") {
  const std::string page = boost::replace_first_copy(std::string{page_text()}, "SPOTTER_STAMP", stamp);
  replace_file(output, boost::replace_first_copy(page, "SPOTTER_DATA", data));
}

std::vector<std::filesystem::file_time_type> times_of(const std::vector<std::filesystem::path>& paths) {
  std::vector<std::filesystem::file_time_type> times(paths.size());
  std::error_code missing;
  std::ranges::transform(paths, times.begin(), [&](const auto& path) { return last_write_time(path, missing); });
  return times;
}

volatile std::sig_atomic_t interrupted = 0;

void follow(const HtmlFlags& flags, std::function<void()> after_first_page) {
  // The first signal ends the loop, so that the last page tells its readers to stop looking. A second ends us.
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int caught) {
      interrupted = 1;
      std::signal(caught, SIG_DFL);
    });
  }
  std::vector<std::filesystem::file_time_type> written;
  std::string data;
  for (Clock::time_point due; interrupted == 0 || data.empty(); std::this_thread::sleep_for(100ms)) {
    const Clock::time_point start = Clock::now();
    const auto times = times_of(flags.reports);
    if (times == written || start < due) continue;
    written = times;
    try {
      data = page_data(flags);
    } catch (const Error& error) {
      // A run that starts again moves its report away for a moment.
      if (data.empty()) throw;
      notice(fmt::format("{} The page stays as it is until that changes.", error.what()));
      continue;
    }
    write_page(flags.output, data, std::to_string(std::chrono::system_clock::now().time_since_epoch().count()));
    if (after_first_page) std::exchange(after_first_page, {})();
    // At most a fifth of a core is taken from training.
    due = start + std::max<Clock::duration>(500ms, 5 * (Clock::now() - start));
  }
  write_page(flags.output, times_of(flags.reports) == written ? data : page_data(flags));
}

}  // namespace

void html(const HtmlFlags& flags) {
  HtmlFlags named = flags;
  if (flags.output.empty()) named.output = std::filesystem::path{named.reports.front()}.replace_extension(".html");
  if (named.output.extension() == ".h5" || std::ranges::any_of(named.reports, [&](const auto& report) {
        std::error_code missing;
        return std::filesystem::equivalent(report, named.output, missing);
      })) {
    throw ArgumentError{fmt::format("The output {} names a report. Give a name such as report.html.",
                                    in_quotes(named.output.string()))};
  }
  const auto name_the_page = [&] {
    if (flags.output.empty()) fmt::print("{}\n", printable(named.output.string()));
    std::fflush(stdout);
  };
  if (named.follow) return follow(named, name_the_page);
  write_page(named.output, page_data(named));
  name_the_page();
}

}  // namespace spotter::cli

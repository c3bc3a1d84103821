#include <algorithm>
#include <cmath>
#include <spotter/reporters/print_report.hpp>
#include <utility>

#include "support/text.hpp"
#include "text/console.hpp"
#include "window.hpp"

namespace spotter {

using namespace detail::reporters;

namespace {

constexpr std::size_t narrowest_column = 10;

bool is_progress(const std::string& key) { return key == "epoch" || key == "iteration" || key == "elapsed_time"; }

std::vector<std::string> reported_among(std::vector<std::string> keys) {
  std::erase_if(keys, is_progress);
  return keys;
}

std::string cell(const std::string& key, const Window::Line& line) {
  if (key == "iteration") return std::to_string(line.progress.iteration);
  if (key == "epoch") return fmt::format("{:g}", std::round(line.progress.epoch() * 100) / 100);
  if (key == "elapsed_time") return fmt::format("{:.1f}", line.progress.elapsed_time);
  const auto mean = line.means.find(full_key(key));
  return mean != line.means.end() ? fmt::format("{:g}", mean->second) : "";
}

}  // namespace

struct PrintReport::Impl {
  template <class Text>
  void print_cells(Text text_of) const {
    std::string line;
    for (const std::string& key : columns)
      line += fmt::format("{:<{}}  ", text_of(key), std::max(printable(key).size(), narrowest_column));
    console.print_line(line.erase(line.find_last_not_of(' ') + 1));
  }

  void print(const std::optional<Window::Line>& line) {
    if (!line) return;
    if (!std::exchange(has_header, true)) print_cells(printable);
    print_cells([&](const std::string& key) { return cell(key, *line); });
  }

  std::vector<std::string> columns;
  Window window;
  Console console;
  bool has_header = false;
};

PrintReport::PrintReport(const std::vector<std::string>& keys, PrintOptions options)
    : impl_{std::make_unique<Impl>(Impl{keys, Window{options.window, reported_among(keys)}, Console{options.out}})} {}
PrintReport::PrintReport(PrintReport&&) noexcept = default;
PrintReport::~PrintReport() = default;

void PrintReport::open(const RunDescription& run) {
  impl_->window.open(run);
  std::vector<std::string>& columns = impl_->columns;
  if (std::ranges::any_of(columns, is_progress)) return;
  columns.insert(columns.begin(), "iteration");
  if (run.start.epoch_size > 0) columns.insert(columns.begin(), "epoch");
  columns.emplace_back("elapsed_time");
}

void PrintReport::write(const Row& row) { impl_->print(impl_->window.add(row)); }
void PrintReport::close() { impl_->print(impl_->window.finish()); }
void PrintReport::serialize(const Serializer& fields) { impl_->window.serialize(fields); }

}  // namespace spotter

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <ctime>
#include <numeric>
#include <spotter/reporters/images.hpp>
#include <spotter/reporters/tensorboard_reporter.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/training/column.hpp>
#include <utility>

#include "output.hpp"
#include "support/run_id.hpp"
#include "support/text.hpp"
#include "tensorboard/events.hpp"
#include "tensorboard/table_pace.hpp"

namespace spotter {

using namespace detail::reporters;

namespace {

namespace fs = std::filesystem;

constexpr std::string_view file_start = "events.out.tfevents.";
constexpr std::string_view file_end = ".spotter";
constexpr std::size_t max_waiting_bytes = std::size_t{1} << 20;

std::vector<fs::path> event_files(const fs::path& folder) {
  std::vector<fs::path> files = list_folder(folder);
  std::erase_if(files, [](const fs::path& file) {
    const std::string name = file.filename();
    return !name.starts_with(file_start) || !name.ends_with(file_end);
  });
  return files;
}

/// From a name of the form events.out.tfevents.TIME.NUMBER.ID.spotter. Empty if it has none.
std::string id_of(const fs::path& file) {
  const std::string part = file.stem().extension();
  return part.size() == 1 + run_id_length ? part.substr(1) : "";
}

/// Keeps the whole file under a name that TensorBoard passes over.
void cut(const fs::path& file, std::int64_t step) {
  const std::uintmax_t kept = tensorboard::bytes_up_to(file, step);
  if (std::error_code unknown; kept == fs::file_size(file, unknown)) return;
  const fs::path previous = file.parent_path() / ("previous." + file.filename().string().substr(file_start.size()));
  replace_file(previous, [&](const fs::path& name) {
    ::unlink(name.c_str());
    copy_whole(file, name);
  });
  if (::truncate(file.c_str(), static_cast<off_t>(kept)) != 0) fail_on_file("cut", file);
}

/// A scalar for each cell, tagged with its labels and coordinates: "parameters/data/percentiles/l1/W/50".
void add_cells(tensorboard::Summary& summary, const std::string& tag, std::span<const std::shared_ptr<const Axis>> axes,
               const double*& next) {
  if (axes.empty()) return summary.add_scalar(tag, *next++);
  for (const std::string& label : axes.front()->labels)
    add_cells(summary, fmt::format("{}/{}", tag, label), axes.subspan(1), next);
  for (const double place : axes.front()->coordinates)
    add_cells(summary, fmt::format("{}/{}", tag, place), axes.subspan(1), next);
}

/// The cells of the chosen labels, or all of them if the first axis has none.
void add_table(tensorboard::Summary& summary, const Observation::Entry& entry, const std::vector<std::string>& chosen) {
  const std::span axes{entry.value.axes()};
  const std::vector<double> cells = entry.value.to_host();
  const double* next = cells.data();
  if (axes.empty() || axes[0]->labels.empty()) return add_cells(summary, entry.key, axes, next);
  const std::vector<std::string>& labels = axes[0]->labels;
  for (std::size_t index = 0; index < labels.size(); ++index) {
    next = cells.data() + index * (cells.size() / labels.size());
    if (matches_any(chosen, labels[index])) add_cells(summary, entry.key + '/' + labels[index], axes.subspan(1), next);
  }
}

/// The range, and the sums where they are known, come from the keys beside the histogram's.
void add_histograms(tensorboard::Summary& summary, const Observation::Entry& entry, const Observation& observation,
                    const std::vector<std::string>& chosen) {
  const std::vector<std::string>& names = entry.value.axes()[0]->labels;
  const auto beside = [&](Statistic statistic) {
    const Observation::Entry* const other = observation.find(ColumnInfo{entry}.sibling(name_of(statistic)));
    return other != nullptr && other->value.size() == std::ssize(names) ? other->value.to_host()
                                                                        : std::vector<double>(names.size(), NAN);
  };
  const std::vector<double> cells = entry.value.to_host();
  const std::vector<double> min = beside(Statistic::min);
  const std::vector<double> max = beside(Statistic::max);
  const std::vector<double> mean = beside(Statistic::mean);
  const std::vector<double> l2 = beside(Statistic::l2);
  const auto bins = static_cast<std::size_t>(entry.value.shape()[1]);
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (std::isnan(min[index] + max[index]) || !matches_any(chosen, names[index])) continue;
    const std::span<const double> counts = std::span{cells}.subspan(index * bins, bins);
    summary.add_histogram(entry.key + '/' + names[index],
                          {min[index], max[index], mean[index] * std::reduce(counts.begin(), counts.end()),
                           l2[index] * l2[index], counts});
  }
}

}  // namespace

struct TensorBoardReporter::Impl {
  /// Inlined after a test of the size, the move draws a false bounds warning from GCC 12.
  [[gnu::noinline]] void flush() {
    if (!waiting.empty()) file->append(std::exchange(waiting, {}));
  }

  fs::path folder;
  TensorBoardOptions options;
  std::unique_ptr<WriterLock> lock{};
  std::optional<OpenFile> file{};
  std::string waiting{};
  tensorboard::TablePace pace{};
};

TensorBoardReporter::TensorBoardReporter(fs::path folder, TensorBoardOptions options)
    : impl_{std::make_unique<Impl>(Impl{folder.empty() ? "." : std::move(folder), std::move(options)})} {
  if (impl_->options.table_interval >= 1) return;
  throw ArgumentError{fmt::format("TensorBoardReporter: the table interval is {}, but must be at least 1.",
                                  impl_->options.table_interval)};
}

TensorBoardReporter::TensorBoardReporter(TensorBoardReporter&&) noexcept = default;
TensorBoardReporter::~TensorBoardReporter() = default;

void TensorBoardReporter::check(const RunDescription& run) const {
  const WriterLock lock{impl_->folder / "events"};
  const bool overwrite = impl_->options.overwrite;
  for (const fs::path& file : event_files(impl_->folder)) {
    if (holds_earlier_output(file, run, overwrite)) continues_output(file, id_of(file), run, overwrite);
  }
}

void TensorBoardReporter::open(const RunDescription& run) {
  const fs::path folder = resolve_path(impl_->folder);
  auto lock = std::make_unique<WriterLock>(folder / "events");
  const bool overwrite = impl_->options.overwrite;
  const std::vector<fs::path> earlier = event_files(folder);
  std::int64_t last_kept = -1;
  for (const fs::path& file : earlier) {
    if (!holds_earlier_output(file, run, overwrite)) continue;
    const bool continues = continues_output(file, id_of(file), run, overwrite);
    if (continues) last_kept = run.start.iteration;
    cut(file, continues ? run.start.iteration : -1);
  }
  notice_if_missing(folder, !earlier.empty(), run);
  // TensorBoard reads files in the order of their names, and never goes back to an earlier one.
  const std::string name = fmt::format("{}{}.{:04}{}{}", file_start, std::time(nullptr), earlier.size(),
                                       run.id.empty() ? "" : '.' + run.id, file_end);
  impl_->file.emplace(folder / name, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  impl_->file->append(tensorboard::opening_records(last_kept + 1, !earlier.empty()));
  impl_->lock = std::move(lock);
  impl_->pace = {impl_->options.table_interval, run.length};
}

void TensorBoardReporter::write(const Row& row) {
  tensorboard::Summary summary;
  for (const Observation::Entry& entry : row.observation) {
    if (entry.options.constant || !matches_key(impl_->options.keys, entry.key)) continue;
    const Axes& axes = entry.value.axes();
    const Shape& shape = entry.value.shape();
    if (!axes.empty() && !impl_->pace.due(entry.key, row.progress.iteration)) continue;
    const std::size_t before = summary.bytes();
    if (is_image(entry.value)) {
      summary.add_image(entry.key, static_cast<int>(shape[0]), static_cast<int>(shape[1]),
                        shape.rank() == 3 ? static_cast<int>(shape[2]) : 1, to_png(entry.value));
    } else if (axes.size() == 2 && axes[1]->name == "bin") {
      add_histograms(summary, entry, row.observation, impl_->options.tensors);
    } else if (axes.empty() ? entry.value.size() == 1 : axes.back()->name != "exponent") {
      add_table(summary, entry, impl_->options.tensors);
    }
    if (!axes.empty()) impl_->pace.wrote(entry.key, row.progress.iteration, summary.bytes() - before);
  }
  impl_->pace.notice_if_large(row.progress);
  impl_->waiting += summary.record(row.progress.iteration);
  if (impl_->waiting.size() > max_waiting_bytes) impl_->flush();
}

void TensorBoardReporter::poll() { impl_->flush(); }

void TensorBoardReporter::commit() {
  impl_->flush();
  impl_->file->sync();
}

void TensorBoardReporter::close() {
  const std::unique_ptr<WriterLock> lock = std::move(impl_->lock);
  commit();
  impl_->file.reset();
}

}  // namespace spotter

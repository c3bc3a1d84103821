#include <fcntl.h>

#include <fstream>
#include <spotter/reporters/log_report.hpp>

#include "output.hpp"
#include "support/json.hpp"
#include "window.hpp"

namespace spotter {

using namespace detail::reporters;

namespace {

/// Drops the lines after `iteration`, and a last one that a crash cut short.
void cut_log(const std::filesystem::path& path, std::int64_t iteration) {
  std::ifstream file{path};
  if (!file) fail_on_file("read", path);
  std::string kept;
  bool cuts = false;
  for (std::string line; !cuts && std::getline(file, line);) {
    const Json parsed = Json::parse(line, nullptr, false);
    cuts = file.eof() || (parsed.contains("iteration") && parsed["iteration"] > iteration);
    if (!cuts || (parsed.contains("iteration") && parsed["iteration"] <= iteration)) kept += line + '\n';
  }
  if (!cuts) return;
  keep_previous(path);
  replace_file(path, kept);
}

/// The id of a log's run is in a file beside it, so that the lines hold only numbers.
std::filesystem::path id_file(const std::filesystem::path& log) { return log.string() + ".id"; }

std::string id_of(const std::filesystem::path& log) {
  std::string id;
  std::ifstream{id_file(log)} >> id;
  return id;
}

}  // namespace

struct LogReport::Impl {
  void append(std::optional<Window::Line> line) {
    if (!line) return;
    if (options.postprocess) options.postprocess(line->means);
    Json object{{"iteration", line->progress.iteration}};
    if (line->progress.epoch_size > 0) object["epoch"] = line->progress.epoch();
    object["elapsed_time"] = line->progress.elapsed_time;
    for (const auto& [key, mean] : line->means) object.emplace(key, json_number(mean));
    file->append(to_text(object) + '\n');
    last_line = line->progress.iteration;
  }

  std::filesystem::path path;
  LogOptions options;
  Window window{options.window, options.keys};
  std::unique_ptr<WriterLock> lock{};
  std::optional<OpenFile> file{};
  /// The iteration of the last whole window. A resume cuts the file to there, and so drops a partial one.
  std::int64_t last_line = -1;
  bool restored = false;
};

LogReport::LogReport(std::filesystem::path path, LogOptions options)
    : impl_{std::make_unique<Impl>(Impl{std::move(path), std::move(options)})} {}
LogReport::LogReport(LogReport&&) noexcept = default;
LogReport::~LogReport() = default;

std::string LogReport::name() const { return state_name("LogReport", impl_->path); }

void LogReport::check(const RunDescription& run) const {
  const bool overwrite = impl_->options.overwrite;
  if (check_writable(impl_->path, run, overwrite))
    continues_output(impl_->path, id_of(resolve_path(impl_->path)), run, overwrite);
}

void LogReport::open(const RunDescription& run) {
  impl_->window.open(run);
  const std::filesystem::path path = resolve_path(impl_->path);
  auto lock = std::make_unique<WriterLock>(path);
  if (!impl_->restored || run.start.iteration == 0)
    impl_->last_line = run.start.iteration > 0 ? run.start.iteration : -1;
  const std::string found = id_of(path);
  const bool has_lines = holds_earlier_output(path, run, impl_->options.overwrite);
  if (impl_->last_line >= 0 && impl_->restored) notice_if_missing(path, has_lines, run);
  if (has_lines) {
    const bool continues = continues_output(path, found, run, impl_->options.overwrite);
    if (continues && impl_->last_line >= 0) {
      cut_log(path, impl_->last_line);
    } else {
      keep_previous(path, !continues && run.start.iteration > 0);
      replace_file(path, "");
    }
  }
  if (found != run.id) replace_file(id_file(path), run.id + '\n');
  impl_->file.emplace(path, O_WRONLY | O_CREAT | O_APPEND);
  impl_->lock = std::move(lock);
}

void LogReport::write(const Row& row) { impl_->append(impl_->window.add(row)); }

void LogReport::commit() { impl_->file->sync(); }

void LogReport::close() {
  const std::unique_ptr<WriterLock> lock = std::move(impl_->lock);
  impl_->append(impl_->window.finish());
  commit();
  impl_->file.reset();
}

void LogReport::serialize(const Serializer& fields) {
  impl_->window.serialize(fields);
  fields("last_line", impl_->last_line);
  impl_->restored |= fields.loading();
}

}  // namespace spotter

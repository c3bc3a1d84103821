#include "output.hpp"

#include <unistd.h>

#include <spotter/runtime/error.hpp>
#include <spotter/runtime/notice.hpp>

#include "support/text.hpp"

namespace spotter::detail::reporters {

namespace fs = std::filesystem;

bool holds_earlier_output(const fs::path& file, const RunDescription& run, bool overwrite) {
  std::error_code missing;
  const fs::file_status status = fs::status(file, missing);
  if (missing) return false;
  if (!fs::is_regular_file(status)) {
    throw FileError{fmt::format("Cannot write {}: it is a folder or a device. Name a file.", in_quotes(file.string()))};
  }
  if (fs::is_empty(file, missing)) return false;
  if (run.resuming || overwrite) return true;
  throw FileError{
      fmt::format("{} is from an earlier run. Choose another place, resume that run, or ask to overwrite it.",
                  in_quotes(file.string()))};
}

bool continues_output(const fs::path& file, const std::string& found, const RunDescription& run, bool overwrite) {
  if (!run.resuming || run.start.iteration == 0) return false;
  if (found.empty() || found == run.id) return true;
  if (overwrite) return false;
  throw FileError{fmt::format(
      "{} is from another run ({}) than the one that resumes at iteration {} ({}). Move it away, choose another place, "
      "or ask to overwrite it.",
      in_quotes(file.string()), printable(found), run.start.iteration, run.id.empty() ? "no id" : printable(run.id))};
}

void notice_if_missing(const fs::path& path, bool exists, const RunDescription& run) {
  if (exists || run.start.iteration == 0) return;
  notice(fmt::format("The run resumes after iteration {}, but {} has none of its output, and starts from there.",
                     run.start.iteration, in_quotes(path.string())));
}

bool check_writable(const fs::path& file, const RunDescription& run, bool overwrite) {
  const fs::path target = resolve_path(file);
  const WriterLock lock{target};
  return holds_earlier_output(target, run, overwrite);
}

void keep_previous(const fs::path& file, bool displaces_other_run) {
  const auto marked = [&](const std::string& mark) {
    return fs::path{file}.replace_extension(mark + file.extension().string());
  };
  const fs::path previous = marked(".previous");
  // Each resume of a growing run outdates the copy before it. A larger one has rows that are nowhere else.
  std::error_code unusable;
  if (fs::is_regular_file(previous, unusable) &&
      (displaces_other_run || fs::file_size(previous, unusable) > fs::file_size(file, unusable))) {
    int number = 2;
    while (fs::exists(marked(fmt::format(".previous-{}", number)), unusable)) ++number;
    if (std::rename(previous.c_str(), marked(fmt::format(".previous-{}", number)).c_str()) != 0)
      fail_on_file("rename", previous);
  }
  replace_file(previous, [&](const fs::path& name) {
    ::unlink(name.c_str());
    if (::link(file.c_str(), name.c_str()) != 0) copy_whole(file, name);
  });
  // Renaming one name of a file onto another does nothing, as after a crash at this point.
  ::unlink((previous.string() + ".tmp").c_str());
  notice(fmt::format("kept the earlier {} as {}.", printable(file.filename().string()), in_quotes(previous.string())));
}

std::string state_name(std::string_view kind, const fs::path& file) {
  return fmt::format("{}:{}", kind, printable(file.filename().string()));
}

void copy_whole(const fs::path& from, const fs::path& to) {
  std::error_code cause;
  if (fs::copy_file(from, to, cause)) return;
  throw FileError{
      fmt::format("Cannot copy {} to {}: {}.", in_quotes(from.string()), in_quotes(to.string()), cause.message())};
}

}  // namespace spotter::detail::reporters

#include <fmt/format.h>
#include <algorithm>
#include <charconv>
#include <deque>
#include <future>
#include <spotter/extensions/snapshot.hpp>
#include <spotter/runtime/files.hpp>
#include <spotter/runtime/notice.hpp>
#include <spotter/runtime/text.hpp>
#include <utility>

namespace spotter {
namespace {

namespace fs = std::filesystem;

// What follows the iteration in a file's name.
constexpr std::string_view regular = ".h5";
constexpr std::string_view stopped = "_stop.h5";
constexpr std::string_view failed = "_error.h5";

struct SnapshotFile {
  std::int64_t iteration;
  std::string ending;
  fs::path path;
};

/// The files called PREFIX_iter_N and one of the endings, newest first.
std::deque<SnapshotFile> list(const fs::path& folder, std::string_view prefix,
                              std::initializer_list<std::string_view> endings) {
  const std::string start = fmt::format("{}_iter_", prefix);
  std::deque<SnapshotFile> found;
  for (const fs::path& path : list_folder(folder)) {
    const std::string name = path.filename();
    if (!name.starts_with(start)) continue;
    std::int64_t iteration = -1;
    const char* const rest = std::from_chars(name.data() + start.size(), name.data() + name.size(), iteration).ptr;
    if (iteration >= 0 && std::ranges::count(endings, rest) > 0) found.push_back({iteration, rest, path});
  }
  std::ranges::sort(found, std::greater{}, [](const SnapshotFile& file) {
    return std::pair{file.iteration, file.ending};
  });
  return found;
}

std::optional<fs::path> first_of(const std::deque<SnapshotFile>& files) {
  return files.empty() ? std::nullopt : std::optional{files.front().path};
}

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code missing;
  return fs::equivalent(one, other, missing);
}

void check(const std::error_code& error, std::string_view action, const fs::path& path) {
  if (error) throw FileError{fmt::format("Cannot {} {}: {}.", action, in_quotes(path.string()), error.message())};
}

void remove_file(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
  check(error, "remove", path);
}

}  // namespace

struct Snapshot::Impl {
  void resume_from(const fs::path& path, Context& context) const {
    try {
      SavedState state = read_snapshot(path);
      if (state.empty()) throw ArgumentError{"It has no fields."};
      context.resume(std::move(state));
    } catch (const ArgumentError& error) {
      throw ArgumentError{fmt::format("Resuming from {}: {}", in_quotes(path.string()), error.what())};
    }
  }

  void resume_from_newest(Context& context) const {
    // A run that is still ending may yet add a newer file.
    const WriterLock no_other_writer{folder / options.prefix};
    const std::deque<SnapshotFile> files = list(folder, options.prefix, {regular, stopped});
    if (files.empty()) return options.load.empty() ? context.resume({}) : resume_from(options.load, context);
    for (const SnapshotFile& file : files) {
      try {
        return resume_from(file.path, context);
      } catch (const DamagedSnapshotError& damage) {
        if (&file == &files.back())
          throw FileError{fmt::format("{} There is no older one. Remove the snapshots to start again.", damage.what())};
        notice(fmt::format("{} Trying the one before it.", damage.what()));
      }
    }
  }

  /// Snapshots after the point of a resume are from steps that the run will take again, and must never be loaded.
  void set_aside_later(std::int64_t iteration) const {
    for (const SnapshotFile& file : list(folder, options.prefix, {regular, stopped})) {
      if (file.iteration <= iteration) break;
      std::error_code error;
      fs::rename(file.path, file.path.string() + ".unused", error);
      check(error, "rename", file.path);
    }
  }

  /// Whether the run comes from another folder's file, so that snapshots here cannot be its own.
  [[nodiscard]] bool starts_elsewhere() const {
    if (options.autoload || options.load.empty()) return false;
    const auto is_here = [this](const fs::path& file) { return is_same_file(file.parent_path(), folder); };
    std::error_code missing;
    return !is_here(options.load) && !is_here(fs::canonical(options.load, missing));
  }

  /// Whether the newest snapshot here has another id than the file that was loaded.
  [[nodiscard]] bool holds_other_run(const std::string& run_id) const {
    if (options.autoload || options.load.empty()) return false;
    const auto files = list(folder, options.prefix, {regular, stopped});
    if (files.empty() || is_same_file(files.front().path, options.load)) return false;
    try {
      const SavedState state = read_snapshot(files.front().path);
      const auto id = state.find("spotter_run_id");
      return id != state.end() && std::holds_alternative<std::string>(id->second) &&
             std::get<std::string>(id->second) != run_id;
    } catch (const FileError&) {
      return false;  // A damaged newest snapshot is the usual reason to load an earlier one.
    }
  }

  void clear_other_run() const {
    for (const SnapshotFile& file : list(folder, options.prefix, {regular, stopped, failed})) {
      if (is_same_file(file.path, options.load)) continue;
      if (!options.overwrite) {
        throw FileError{
            fmt::format("{} is from an earlier run. Choose another place, resume that run, or ask to overwrite it.",
                        in_quotes(file.path.string()))};
      }
      remove_file(file.path);
    }
  }

  /// Applies `keep` after a file was written. Only the first call lists the folder, which may hold thousands of files.
  void tidy_up(const SnapshotFile& written) {
    if (saved.empty()) {
      set_aside_later(written.iteration);
      for (const SnapshotFile& file : list(folder, options.prefix, {".h5.tmp", "_stop.h5.tmp"})) remove_file(file.path);
      saved = list(folder, options.prefix, {regular, stopped});
    } else if (options.keep > 0) {
      std::error_code unknown;
      std::erase_if(saved,
                    [&](const auto& file) { return file.path == written.path || !fs::exists(file.path, unknown); });
      saved.push_front(written);
    }
    if (options.keep == 0) return;
    std::int64_t kept = 0;
    for (const SnapshotFile& file : saved) {
      const bool displaced = file.ending == regular ? ++kept > options.keep : file.iteration < written.iteration;
      if (displaced && !is_same_file(file.path, options.load)) remove_file(file.path);
    }
  }

  /// Waits for the write in the background, and throws its error.
  void wait_for_write() {
    if (writing.valid()) writing.get();
  }

  void save(Context& context, std::string_view ending) {
    // At most one copy of the state waits in memory.
    wait_for_write();
    const std::int64_t iteration = saved_at = context.progress().iteration;
    const auto write = [this, iteration, ending](SavedState state) {
      writing = std::async(std::launch::async, [this, iteration, ending, state = std::move(state)]() mutable {
        const fs::path path = folder / fmt::format("{}_iter_{}{}", options.prefix, iteration, ending);
        write_snapshot(path, std::exchange(state, {}));
        if (ending != failed) tidy_up({iteration, std::string{ending}, path});
      });
    };
    context.save_state(write, object ? object->function() : nullptr);
  }

  fs::path folder;
  std::optional<Saveable> object;
  SnapshotOptions options;
  std::int64_t saved_at = 0;
  /// The files that `keep` counts, newest first. Only the write in the background uses it.
  std::deque<SnapshotFile> saved{};
  std::unique_ptr<WriterLock> lock{};
  /// Last, so that it is waited for before what it uses is destroyed.
  std::future<void> writing{};
};

Snapshot::Snapshot(fs::path folder, SnapshotOptions options)
    : impl_{std::make_unique<Impl>(Impl{folder.empty() ? "." : std::move(folder), std::nullopt, std::move(options)})} {
  const std::string& prefix = impl_->options.prefix;
  if (prefix.empty() || prefix.find('/') != std::string::npos || !is_text(prefix)) {
    throw ArgumentError{fmt::format("Snapshot: the prefix {} cannot start a file's name.", in_quotes(prefix))};
  }
  if (impl_->options.keep < 0) throw ArgumentError{"Snapshot: keep must not be negative. Give 0 to keep all."};
}

Snapshot::Snapshot(fs::path folder, Saveable object, SnapshotOptions options)
    : Snapshot{std::move(folder), std::move(options)} {
  if (impl_->options.autoload || !impl_->options.load.empty()) {
    throw ArgumentError{"Snapshot: a run cannot resume from the snapshot of one object. Use load_snapshot()."};
  }
  impl_->object = std::move(object);
}

Snapshot::Snapshot(Snapshot&&) noexcept = default;
Snapshot::~Snapshot() = default;

ExtensionOptions Snapshot::defaults() const {
  return {.trigger = every(epochs(1)), .name = impl_->options.prefix, .priority = -100, .first_rank_only = true};
}

void Snapshot::prepare(Context& context) {
  impl_->folder = resolve_path(impl_->folder);
  // If the file is itself a link, that stays: starts_elsewhere() asks about both of its ends.
  if (fs::path& load = impl_->options.load; !load.empty()) load = resolve_path(load.parent_path()) / load.filename();
  if (impl_->options.autoload) {
    impl_->resume_from_newest(context);
  } else if (!impl_->options.load.empty()) {
    impl_->resume_from(impl_->options.load, context);
  }
}

void Snapshot::initialize(Context& context) {
  auto lock = std::make_unique<WriterLock>(impl_->folder / impl_->options.prefix);
  impl_->saved_at = context.progress().iteration;
  if (!context.resuming() || impl_->starts_elsewhere() || impl_->holds_other_run(context.run_id()))
    impl_->clear_other_run();
  if (impl_->options.autoload || !impl_->options.load.empty() || impl_->saved_at == 0)
    impl_->set_aside_later(impl_->saved_at);
  impl_->lock = std::move(lock);
}

void Snapshot::before_update(Context& /*context*/) {
  const std::future<void>& writing = impl_->writing;
  if (writing.valid() && writing.wait_for(std::chrono::seconds{0}) == std::future_status::ready)
    impl_->wait_for_write();
}

void Snapshot::run(Context& context) { impl_->save(context, regular); }

void Snapshot::on_stop(Context& context) {
  if (impl_->options.on_stop.value_or(!impl_->object) && context.progress().iteration != impl_->saved_at)
    impl_->save(context, stopped);
}

void Snapshot::on_error(Context& context, std::exception_ptr /*error*/) {
  if (impl_->options.on_error) impl_->save(context, failed);
}

void Snapshot::finalize(Context& /*context*/) {
  const std::unique_ptr<WriterLock> lock = std::move(impl_->lock);
  impl_->wait_for_write();
}

std::optional<fs::path> newest_snapshot(const fs::path& folder, std::string_view prefix) {
  return first_of(list(folder, prefix, {regular, stopped}));
}

std::optional<fs::path> best_snapshot(const fs::path& folder, std::string_view prefix) {
  return first_of(list(folder, prefix, {regular}));
}

}  // namespace spotter

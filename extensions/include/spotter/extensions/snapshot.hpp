#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <spotter/extensions/snapshot_file.hpp>
#include <spotter/training/extension.hpp>
#include <string>
#include <string_view>

namespace spotter {

/// How a Snapshot names and keeps its files, and whether the run resumes from one.
struct SnapshotOptions {
  /// The files are PREFIX_iter_N.h5. A second Snapshot with the same folder and prefix is refused.
  std::string prefix = "snapshot";
  /// How many of the newest to keep; 0 is all. With min_value() or max_value() as the trigger, those are the best.
  std::int64_t keep = 0;
  /// Resume from the newest file that is not damaged, or start again if there are no files.
  bool autoload = false;
  /// Resume from this file, which `keep` never removes. With autoload, only while the folder has no snapshot.
  std::filesystem::path load{};
  /// If the run ends or is stopped between two snapshots, save PREFIX_iter_N_stop.h5, which displaces none of them.
  /// By default that is done for a whole run, and not for one object.
  std::optional<bool> on_stop{};
  /// If an exception ends the run, save PREFIX_iter_N_error.h5. It may hold half a step, so autoload passes it over.
  bool on_error = false;
  /// Delete the snapshots of another run. Otherwise a folder that has some is refused, unless the run resumes from it.
  bool overwrite = false;
};

/// Saves the whole run, or one object, by default after each epoch. Training waits for a copy in host memory, which is
/// then written in the background. A failed write ends the run.
class SPOTTER_API Snapshot final : public Extension {
 public:
  /// Of the whole run. The folder is made when the run starts.
  explicit Snapshot(std::filesystem::path folder, SnapshotOptions options = {});

  /// Of one object; a borrowed one must outlive the run. No run resumes from these: read them with load_snapshot().
  Snapshot(std::filesystem::path folder, Saveable object, SnapshotOptions options = {});

  /// Moves it, as `extend` does. The source may then only be destroyed.
  Snapshot(Snapshot&&) noexcept;
  ~Snapshot() override;

  [[nodiscard]] ExtensionOptions defaults() const override;
  void prepare(Context& context) override;
  void initialize(Context& context) override;
  void before_update(Context& context) override;
  void run(Context& context) override;
  void on_stop(Context& context) override;
  void on_error(Context& context, std::exception_ptr error) override;
  void finalize(Context& context) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// The file that autoload tries first: that of the highest iteration, unless an error caused it.
SPOTTER_API std::optional<std::filesystem::path> newest_snapshot(const std::filesystem::path& folder,
                                                                 std::string_view prefix = "snapshot");

/// The last file that the trigger caused, which with min_value() or max_value() is the best. A stop's does not count.
SPOTTER_API std::optional<std::filesystem::path> best_snapshot(const std::filesystem::path& folder,
                                                               std::string_view prefix = "best");

}  // namespace spotter

#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>

#include "hdf5/change.hpp"
#include "support/fork.hpp"

namespace spotter::detail::reporters {

/// Changes a report without ever writing to it. A commit brings a spare copy up to date and renames it into place, and
/// the file that it replaces becomes the next spare. Whenever the process dies, the report is one whole commit.
class TwoCopies {
 public:
  /// Unless it `continues` the file that is there, the first commit replaces that.
  TwoCopies(std::filesystem::path path, bool continues);
  TwoCopies(const TwoCopies&) = delete;
  TwoCopies& operator=(const TwoCopies&) = delete;

  /// Removes the spare.
  ~TwoCopies();

  /// Empties `batch` once the report holds it. After an error the commit may be tried again.
  void commit(Batch& batch);

 private:
  [[nodiscard]] bool can_reuse_spare() const;
  void publish(Batch& batch);

  std::filesystem::path path_;
  std::filesystem::path spare_;
  std::filesystem::path next_spare_;
  bool continues_;
  ProcessMark owner_;
  /// What the spare lacks, if there is a good one.
  std::optional<Batch> spare_lacks_;
  /// Of the report as it was published.
  struct stat published_ {};
};

}  // namespace spotter::detail::reporters

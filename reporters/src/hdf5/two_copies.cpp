#include "hdf5/two_copies.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <tuple>
#include <utility>

#include "output.hpp"

namespace spotter::detail::reporters {
namespace {

/// Whether anybody else has the file open, or might without our being able to tell.
bool may_have_readers(const OpenFile& file) {
  // A lease also sees readers that take no lock. An open during it sends a signal: choose one that is ignored.
  fcntl(file.descriptor(), F_SETSIG, SIGURG);
  if (fcntl(file.descriptor(), F_SETLEASE, F_WRLCK) != 0 && errno == EAGAIN) return true;
  fcntl(file.descriptor(), F_SETLEASE, F_UNLCK);
  return flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 || flock(file.descriptor(), LOCK_UN) != 0;
}

auto identity(const struct stat& file) {
  return std::tuple{file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
}

}  // namespace

TwoCopies::TwoCopies(std::filesystem::path path, bool continues)
    : path_{std::move(path)},
      spare_{path_.string() + ".spare"},
      next_spare_{spare_.string() + ".next"},
      continues_{continues} {}

TwoCopies::~TwoCopies() {
  if (owner_.inherited()) return;
  ::unlink(spare_.c_str());
  ::unlink(next_spare_.c_str());
}

bool TwoCopies::can_reuse_spare() const {
  struct stat spare {};
  if (!spare_lacks_ || ::stat(spare_.c_str(), &spare) != 0) return false;
  // If somebody has deleted the report, the spare is all that is left of it. If they changed it, that is kept.
  if (struct stat now{}; ::stat(path_.c_str(), &now) == 0 && identity(now) != identity(published_)) return false;
  return spare.st_nlink == 1 && !may_have_readers(OpenFile{spare_, O_RDONLY});
}

void TwoCopies::commit(Batch& batch) {
  const bool reuse = can_reuse_spare();
  const std::optional<Batch> lacking = std::exchange(spare_lacks_, std::nullopt);
  if (!reuse) {
    ::unlink(spare_.c_str());
    if (continues_) copy_whole(path_, spare_);
  }
  {
    const hdf5::Lock no_fork;
    hdf5::Handle file = continues_ ? hdf5::open_to_write(spare_) : hdf5::create_file(spare_);
    if (reuse) lacking->apply_to(file);
    batch.apply_to(file);
    file.close();
  }
  OpenFile{spare_, O_RDONLY}.sync();
  publish(batch);
}

void TwoCopies::publish(Batch& batch) {
  ::unlink(next_spare_.c_str());
  // Without hard links there is no next spare, and each commit copies.
  const bool kept = continues_ && ::link(path_.c_str(), next_spare_.c_str()) == 0;
  if (std::rename(spare_.c_str(), path_.c_str()) != 0) fail_on_file("replace", path_);
  continues_ = true;
  Batch done = std::exchange(batch, {});
  if (kept && std::rename(next_spare_.c_str(), spare_.c_str()) == 0 && ::stat(path_.c_str(), &published_) == 0)
    spare_lacks_ = std::move(done);
  sync_folder_of(path_);
}

}  // namespace spotter::detail::reporters

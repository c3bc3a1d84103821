#include <fmt/chrono.h>

#include <chrono>
#include <spotter/reporters/hdf5_reporter.hpp>
#include <spotter/runtime/notice.hpp>
#include <spotter/runtime/version.hpp>

#include "format.hpp"
#include "hdf5/findings.hpp"
#include "hdf5/tables.hpp"
#include "hdf5/two_copies.hpp"
#include "output.hpp"
#include "reader/published.hpp"
#include "support/run_id.hpp"
#include "support/text.hpp"

namespace spotter {

using namespace detail::reporters;

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// More than this is committed at once, whatever the clock says, so that memory stays bounded.
constexpr std::size_t max_waiting_bytes = std::size_t{32} << 20;

/// After a slow commit, the next waits this many times as long.
constexpr double back_off = 4;

/// The attributes that the reporter itself writes when a run starts or resumes.
std::map<std::string, hdf5::Attribute> own_attributes(const RunDescription& run) {
  return {{report_format::version_attribute, report_format::version},
          {"spotter_version", std::string{version()}},
          {"device", run.device.name()},
          {"device_description", run.device.description()},
          {"start_time", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))},
          {"resumed_at", run.start.iteration}};
}

/// Whether the run continues the report that is there. Throws as continues_output() does.
bool continues_report(const std::filesystem::path& path, const RunDescription& run, bool overwrite) {
  if (!run.resuming || run.start.iteration == 0) return false;
  const std::optional<hdf5::Attribute> id = hdf5::read_attribute(open_published(path).file, run_id_name);
  const std::string* const found = id ? std::get_if<std::string>(&*id) : nullptr;
  // A run that has an id puts it in its report, so one without is not its own.
  return continues_output(path, found != nullptr ? *found : run.id.empty() ? "" : "no id", run, overwrite);
}

/// A report commits before each snapshot, so one that ends earlier is an old copy, or the run went on without it.
void notice_if_short(const hdf5::Handle& report, std::int64_t resumed_at) {
  const std::optional<hdf5::Attribute> reached = hdf5::read_attribute(report, report_format::iteration_attribute);
  const std::int64_t* const last = reached ? std::get_if<std::int64_t>(&*reached) : nullptr;
  if (last == nullptr || *last >= resumed_at) return;
  notice(fmt::format("The run resumes after iteration {}, but {} ends at {}. It will lack the rows between.",
                     resumed_at, in_quotes(report.file()), *last));
}

}  // namespace

struct Hdf5Reporter::Impl {
  /// Reads the layout of the report that is there. False if the run starts a new one instead.
  bool load_existing(const RunDescription& run) {
    const bool exists = holds_earlier_output(path, run, options.overwrite);
    notice_if_missing(path, exists, run);
    if (!exists) return false;
    const bool continues = continues_report(path, run, options.overwrite);
    if (continues) {
      const PublishedReport earlier = open_published(path);
      try {
        notice_if_short(earlier.file, run.start.iteration);
        const bool cuts_rows = tables.continue_from(earlier.file, run.start.iteration);
        if (!findings.continue_from(earlier.file, run.start.iteration) && !cuts_rows) return true;
      } catch (const Error& error) {
        throw damaged(path, error.what());
      }
    }
    keep_previous(path, !continues && run.start.iteration > 0);
    return continues;
  }

  void describe(const RunDescription& run, bool continues) {
    batch.attributes = own_attributes(run);
    if (continues) batch.attributes.erase("start_time");
    if (run.start.iteration == 0) batch.attributes.erase("resumed_at");
    if (!run.id.empty()) batch.attributes.emplace(run_id_name, run.id);
    batch.attributes.insert(options.attributes.begin(), options.attributes.end());
    if (!continues) batch.attributes.insert(run.hyperparameters.begin(), run.hyperparameters.end());
    note_iteration(run.start.iteration);
  }

  /// Steps that report nothing leave no row, so the rows alone do not say how far a report goes.
  void note_iteration(std::int64_t iteration) { batch.attributes[report_format::iteration_attribute] = iteration; }

  void commit(bool by_clock = false) {
    tables.drain_into(batch);
    findings.drain_into(batch);
    // The iteration alone is worth a commit only before a snapshot and at the end.
    if (batch.empty() || (by_clock && batch.changes.empty())) return;
    const Clock::time_point start = Clock::now();
    copies->commit(batch);
    last_commit = Clock::now();
    pause = options.commit_interval > 0
                ? std::max(Seconds{options.commit_interval}, back_off * Seconds{last_commit - start})
                : Seconds{0};
  }

  void commit_if_due() {
    if (Clock::now() - last_commit >= pause || tables.waiting_bytes() > max_waiting_bytes) commit(/*by_clock=*/true);
  }

  void release() {
    tables = Tables{options.compress};
    findings = {};
    batch = {};
    copies.reset();
    lock.reset();
  }

  template <class Work>
  void releasing_on_error(Work work) {
    try {
      work();
    } catch (...) {
      release();
      throw;
    }
  }

  std::filesystem::path path;
  Hdf5Options options;
  std::optional<WriterLock> lock{};
  std::optional<TwoCopies> copies{};
  Tables tables{options.compress};
  Findings findings{};
  /// What the report does not hold yet: attributes, and the changes of a commit that failed.
  Batch batch{};
  Clock::time_point last_commit{};
  Seconds pause{};
};

Hdf5Reporter::Hdf5Reporter(std::filesystem::path path, Hdf5Options options)
    : impl_{new Impl{std::move(path), std::move(options)}} {
  if (!(impl_->options.commit_interval >= 0)) {
    throw ArgumentError{fmt::format("Hdf5Reporter: the commit interval is {}, but must not be negative.",
                                    impl_->options.commit_interval)};
  }
  const auto taken = own_attributes({});
  for (const auto& [name, value] : impl_->options.attributes) {
    const auto* const text = std::get_if<std::string>(&value);
    if (name.empty() || name.starts_with("spotter_") || taken.contains(name) || !is_text(name) ||
        (text != nullptr && !is_text(*text))) {
      throw ArgumentError{fmt::format(
          "Hdf5Reporter: the attribute {} needs a name that the report does not use or reserve, and UTF-8 without NUL.",
          in_quotes(name))};
    }
  }
}

Hdf5Reporter::Hdf5Reporter(Hdf5Reporter&&) noexcept = default;
Hdf5Reporter::~Hdf5Reporter() = default;

void Hdf5Reporter::check(const RunDescription& run) const {
  const bool overwrite = impl_->options.overwrite;
  if (check_writable(impl_->path, run, overwrite)) continues_report(impl_->path, run, overwrite);
}

void Hdf5Reporter::open(const RunDescription& run) {
  impl_->path = resolve_path(impl_->path);
  impl_->lock.emplace(impl_->path);
  impl_->releasing_on_error([&] {
    const bool continues = impl_->load_existing(run);
    impl_->copies.emplace(impl_->path, continues);
    impl_->describe(run, continues);
    impl_->commit();
  });
}

void Hdf5Reporter::write(const Row& row) {
  impl_->note_iteration(row.progress.iteration);
  impl_->tables.add(row);
  impl_->commit_if_due();
}

void Hdf5Reporter::on_finding(const Finding& finding) { impl_->findings.add(finding); }
void Hdf5Reporter::poll() { impl_->commit_if_due(); }

void Hdf5Reporter::commit() { impl_->commit(); }

void Hdf5Reporter::close() {
  impl_->releasing_on_error([&] { impl_->commit(); });
  impl_->release();
}

}  // namespace spotter

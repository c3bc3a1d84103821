#pragma once

#include <chrono>
#include <spotter/training/reporter.hpp>
#include <utility>

#include "training/keys.hpp"

namespace spotter::detail::training {

/// The state of one step: the progress before and after it, and the row of values that it fills.
class Step {
 public:
  explicit Step(const Progress& start) : row_{start, start} {}

  [[nodiscard]] const Progress& progress() const { return row_.progress; }
  [[nodiscard]] const Progress& previous() const { return row_.previous; }
  [[nodiscard]] const Observation& observation() const { return row_.observation; }
  [[nodiscard]] std::int64_t examples() const { return row_.progress.examples - row_.previous.examples; }
  [[nodiscard]] bool row_open() const { return row_open_; }
  [[nodiscard]] bool update_skipped() const { return update_skipped_; }

  void resume_at(const Progress& progress) { row_.progress = row_.previous = progress; }

  void start_clock() {
    clock_start_ = Clock::now();
    time_before_resume_ = row_.progress.elapsed_time;
  }

  void begin() {
    row_.previous = row_.progress;
    row_.progress.iteration += 1;
    set_examples(1);
    open_row();
    examples_counted_ = clock_read_ = update_skipped_ = shared_ = false;
  }

  void cancel() {
    row_.progress = row_.previous;
    close_row();
    drop([](const std::string&) { return true; });
  }

  /// Whether the examples and the time are those of all ranks.
  [[nodiscard]] bool shared() const { return shared_; }
  void mark_shared() { shared_ = true; }

  /// Only the first call in a step counts, so that a trigger's may_fire() and fires() see the same time.
  void read_clock() {
    if (std::exchange(clock_read_, true)) return;
    set_time(time_before_resume_ + std::chrono::duration<double>(Clock::now() - clock_start_).count());
  }

  void count_examples(std::int64_t count) {
    set_examples(count + (std::exchange(examples_counted_, true) ? examples() : 0));
  }
  void set_examples(std::int64_t count) { row_.progress.examples = row_.previous.examples + count; }
  void set_time(double seconds) { row_.progress.elapsed_time = seconds; }
  void set_update_skipped(bool skipped) { update_skipped_ = skipped; }

  /// `owner` is the name of the extension that reports, or empty.
  void report(std::string_view owner, std::string_view key, Value&& value, const ReportOptions& options) {
    keys_.set(row_.observation, owner, key, std::move(value), options);
  }
  void drop(const std::function<bool(const std::string& key)>& unwanted) { keys_.drop(row_.observation, unwanted); }

  void open_row() { row_open_ = true; }
  /// What was reported stays for the next row, unless it is taken or cleared.
  void close_row() { row_open_ = false; }
  [[nodiscard]] Row take_row() { return {row_.progress, row_.previous, std::move(row_.observation)}; }
  void clear_row() { row_.observation.clear(); }

 private:
  using Clock = std::chrono::steady_clock;

  Row row_;
  KeyRegistry keys_;
  bool row_open_ = false;
  bool examples_counted_ = false;
  bool clock_read_ = false;
  bool update_skipped_ = false;
  bool shared_ = true;
  Clock::time_point clock_start_;
  double time_before_resume_ = 0;
};

}  // namespace spotter::detail::training

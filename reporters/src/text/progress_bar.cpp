#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <spotter/reporters/progress_bar.hpp>
#include <spotter/runtime/error.hpp>

#include "text/console.hpp"

namespace spotter {

using namespace detail::reporters;

namespace {

using Clock = std::chrono::steady_clock;

std::string clock_time(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::min(seconds, 1e9));
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

struct ProgressBar::Impl {
  [[nodiscard]] double share_done(const Progress& at) const {
    const double done =
        options.length->unit() == Interval::Unit::epochs ? at.epoch() : static_cast<double>(at.iteration);
    return done < options.length->length() ? done / options.length->length() : 1;
  }

  [[nodiscard]] std::string describe() const {
    std::string text = fmt::format("iteration {}", now.iteration);
    if (now.epoch_size > 0) text += fmt::format(", epoch {:.2f}", now.epoch());
    const double seconds = now.elapsed_time - start.elapsed_time;
    if (seconds > 0)
      text += fmt::format(", {:.4g} it/s", static_cast<double>(now.iteration - start.iteration) / seconds);
    if (!options.length) return text;

    const double done = share_done(now);
    if (const double gained = done - share_done(start); gained > 0)
      text += fmt::format(", {} left", clock_time(seconds * (1 - done) / gained));
    text = fmt::format("{:5.1f}%  {}", 100 * done, text);
    const auto room = static_cast<int>(console.columns()) - static_cast<int>(text.size()) - 4;
    const int length = console.is_terminal() ? std::clamp(room, 0, options.bar_length) : options.bar_length;
    return fmt::format("[{:.<{}}] {}", std::string(static_cast<std::size_t>(done * length), '#'), length, text);
  }

  void draw_if_due() {
    const double interval = options.refresh_seconds.value_or(console.is_terminal() ? 0.1 : 30);
    if (now.iteration == drawn_iteration || std::chrono::duration<double>(Clock::now() - drawn).count() < interval)
      return;
    drawn = Clock::now();
    drawn_iteration = now.iteration;
    if (console.is_terminal()) {
      console.show_status(describe().substr(0, console.columns() - 1));
    } else {
      console.print_line(describe());
    }
  }

  ProgressOptions options;
  Console console{options.out};
  Progress start{};
  Progress now{};
  Clock::time_point drawn{};
  std::int64_t drawn_iteration = 0;
};

ProgressBar::ProgressBar(ProgressOptions options) : impl_{std::make_unique<Impl>(Impl{options})} {
  if (options.bar_length < 0 || options.bar_length > 1000 || !(options.refresh_seconds.value_or(0) >= 0)) {
    throw ArgumentError{"ProgressBar: the bar's length must be from 0 to 1000, and the interval not negative."};
  }
}

ProgressBar::ProgressBar(ProgressBar&&) noexcept = default;
ProgressBar::~ProgressBar() = default;

void ProgressBar::open(const RunDescription& run) {
  std::optional<Interval>& length = impl_->options.length;
  if (!length) length = run.length;
  if (length) static_cast<void>(length->reached(run.start));  // Refuses epochs in a run that has none.
  impl_->start = impl_->now = run.start;
  impl_->drawn = Clock::now();
  impl_->drawn_iteration = run.start.iteration;
}

void ProgressBar::write(const Row& row) {
  impl_->now = row.progress;
  impl_->draw_if_due();
}

void ProgressBar::poll() { impl_->draw_if_due(); }

void ProgressBar::close() {
  if (impl_->console.is_terminal()) impl_->console.show_status({});
}

}  // namespace spotter

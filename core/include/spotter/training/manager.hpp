#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <spotter/training/extension.hpp>
#include <spotter/training/reporter.hpp>

namespace spotter {

struct ManagerOptions {
  /// Examples in one epoch; 0 if the run has no epochs.
  std::int64_t epoch_size = 0;
  /// The planned length, for extensions that show or use it. The loop's owner still decides when to stop.
  std::optional<Interval> length{};
};

/// Runs extensions and reporters around the steps of a loop that the caller owns.
class SPOTTER_API ExtensionManager {
 public:
  explicit ExtensionManager(std::shared_ptr<Model> model, ManagerOptions options = {});

  /// For a model that is only a fixed list of tensors.
  explicit ExtensionManager(std::vector<Parameter> parameters = {}, ManagerOptions options = {});

  ExtensionManager(ExtensionManager&&) noexcept;

  /// Finishes the run if finish() was not called, so that no row is lost; errors then go to standard error.
  ~ExtensionManager();

  /// Attaches an extension, before the first step, and returns the attached object.
  template <std::derived_from<Extension> E>
  E& extend(E extension, ExtensionOptions options = {}) {
    auto owned = std::make_shared<E>(std::move(extension));
    extend(owned, std::move(options));
    return *owned;
  }
  void extend(std::shared_ptr<Extension> extension, ExtensionOptions options = {});
  void extend(std::function<void(Context&)> function, ExtensionOptions options = {});

  /// Attaches a reporter, before the first step, and returns the attached object.
  template <std::derived_from<Reporter> R>
  R& extend(R reporter) {
    auto owned = std::make_shared<R>(std::move(reporter));
    extend(owned);
    return *owned;
  }
  void extend(std::shared_ptr<Reporter> reporter);

  /// Runs `body` as the next iteration, then the extensions that are due. If anything throws, the run is ended
  /// (on_error, finalize, reporters closed) and the first exception is rethrown.
  void step(const std::function<void(Context&)>& body);

  /// Finalizes the extensions and closes the reporters once they have every row. Blocks.
  void finish();

  [[nodiscard]] const Progress& progress() const;

  /// Whether an extension has asked the loop to end.
  [[nodiscard]] bool stop_requested() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter

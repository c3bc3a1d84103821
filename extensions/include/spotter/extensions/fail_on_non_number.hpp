#pragma once

#include <cstdint>
#include <optional>
#include <spotter/runtime/error.hpp>
#include <spotter/training/extension.hpp>
#include <string>
#include <utility>
#include <vector>

namespace spotter {

/// Training produced a NaN or an infinity. The message names the values and tensors that hold one.
class SPOTTER_API NonNumberError : public Error {
 public:
  /// `iteration` is the first checked one that had a NaN or an infinity.
  NonNumberError(const std::string& message, std::int64_t iteration) : Error{message}, iteration_{iteration} {}

  /// The first checked iteration that had one. On a GPU, the run may have gone a few steps further.
  [[nodiscard]] std::int64_t iteration() const { return iteration_; }

 private:
  std::int64_t iteration_;
};

/// What a FailOnNonNumber checks, and how often it waits for a GPU.
struct FailOnNonNumberOptions {
  /// Keys, or shell patterns for keys, of the reported values to check.
  std::vector<std::string> keys = {"*/loss"};
  /// Check the gradients. Turn it off where they are expected to overflow, as under a dynamic loss scale.
  bool grad = true;
  /// Check the weights.
  bool data = true;
  /// On a GPU, training waits once for this many checks, and before a snapshot and at the end.
  int checks_per_wait = 32;
};

/// Ends the run with a NonNumberError when a loss, a gradient or a weight is NaN or infinite. Infinities in an
/// untrained buffer are allowed.
class SPOTTER_API FailOnNonNumber final : public Extension {
 public:
  /// Throws ArgumentError if `checks_per_wait` is below 1.
  explicit FailOnNonNumber(FailOnNonNumberOptions options = {});

  [[nodiscard]] ExtensionOptions defaults() const override { return {.read_only = true}; }
  void before_update(Context& context) override;
  void run(Context& context) override;
  void before_save(Context& context) override;
  void on_stop(Context& context) override;
  void on_error(Context& context, std::exception_ptr error) override;

 private:
  struct Check {
    std::int64_t iteration = 0;
    std::vector<std::pair<std::string, Value>> values{};
    std::optional<Statistics> grad{};
    std::optional<Statistics> data{};
  };

  void examine(const Context& context);

  FailOnNonNumberOptions options_;
  Check current_;
  std::vector<Check> waiting_;
};

}  // namespace spotter

#pragma once

#include <filesystem>
#include <spotter/training/extension.hpp>

namespace spotter {

/// Writes the model's layers, shapes and parameter counts as a Graphviz file, by default once, after the first step.
/// A model without an outline is drawn as its parameters, grouped by name.
class SPOTTER_API DumpGraph final : public Extension {
 public:
  /// Missing folders are created, and an existing file is replaced.
  explicit DumpGraph(std::filesystem::path path);

  [[nodiscard]] ExtensionOptions defaults() const override;
  void initialize(Context& context) override;
  void run(Context& context) override;

 private:
  std::filesystem::path path_;
};

}  // namespace spotter

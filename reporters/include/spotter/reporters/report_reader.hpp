#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <spotter/runtime/value.hpp>
#include <spotter/training/column.hpp>
#include <spotter/training/finding.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace spotter {

/// Everything that was reported under one key.
struct ReportColumn {
  /// As it was reported: "main/loss", "parameters/grad/l2".
  std::string key{};
  /// One for each row, rising. The keys of a table share them. Valid for as long as the reader.
  std::span<const std::int64_t> iterations{};
  /// Of one row; a single number has no dimensions.
  Shape shape{};
  /// One for each dimension of `shape`, or none for a plain array such as an image.
  Axes axes{};
  /// How the elements are stored. They are always read as doubles.
  DType dtype = DType::float64;
  /// Stored once for the whole run, like a parameter's size. It has one row, at its table's first iteration.
  bool constant = false;

  /// Valid for as long as this column.
  [[nodiscard]] ColumnInfo info() const { return {key, shape, axes}; }
};

/// Reads a report of Hdf5Reporter as it was when the reader was made. Its run may be going on: make a new reader to
/// see newer rows. Datasets that are no part of a table are passed over.
class SPOTTER_API ReportReader {
 public:
  /// Whole numbers, other numbers and text, by name.
  using Attributes = std::map<std::string, std::variant<std::int64_t, double, std::string>>;

  /// Throws FileError, saying which, for a file that is missing, not HDF5, not a report, damaged or of a newer format.
  explicit ReportReader(const std::filesystem::path& path);
  /// Takes over the open file. The source may then only be destroyed or assigned to.
  ReportReader(ReportReader&&) noexcept;
  /// Closes its own file, and takes over the other's.
  ReportReader& operator=(ReportReader&&) noexcept;
  ~ReportReader();

  /// The run's description: its device, its hyperparameters and the user's own.
  [[nodiscard]] const Attributes& attributes() const&;
  /// A copy, so that the result outlives a temporary reader.
  [[nodiscard]] Attributes attributes() const&& { return attributes(); }

  /// In the order in which they were found.
  [[nodiscard]] const std::vector<Finding>& findings() const&;
  /// A copy, so that the result outlives a temporary reader.
  [[nodiscard]] std::vector<Finding> findings() const&& { return findings(); }

  /// Sorted by key.
  [[nodiscard]] const std::vector<ReportColumn>& columns() const&;
  void columns() const&& = delete;

  /// Null if nothing was reported under `key`.
  [[nodiscard]] const ReportColumn* find(std::string_view key) const&;
  void find(std::string_view key) const&& = delete;

  /// The elements of every row, in row-major order. Throws ArgumentError for an unknown key, and FileError for damage.
  [[nodiscard]] std::vector<double> read(std::string_view key) const;

  /// The same for the rows [begin, end).
  [[nodiscard]] std::vector<double> read(std::string_view key, std::size_t begin, std::size_t end) const;

  /// Whether an element stands for a cell in which nothing was reported. That is a NaN too, but no reported one.
  [[nodiscard]] static bool absent(double element);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace spotter

// Finds a report's tables, their columns, and the axes of each.

#include "reader/catalogue.hpp"

#include <hdf5_hl.h>

#include <algorithm>
#include <numeric>
#include <spotter/runtime/error.hpp>
#include <unordered_map>

#include "format.hpp"
#include "support/text.hpp"

namespace spotter::detail::reporters {
namespace {

using report_format::arrays, report_format::leaf_of, report_format::row_axis;

std::optional<hdf5::Handle> attached_scale(const hdf5::Handle& dataset, unsigned dimension) {
  const hdf5::Lock lock;
  if (dataset.check(H5DSget_num_scales(dataset.id(), dimension), "find the axes of") == 0) return std::nullopt;
  hid_t scale = H5I_INVALID_HID;
  const auto keep = [](hid_t /*dataset*/, unsigned /*dimension*/, hid_t first, void* kept) -> herr_t {
    *static_cast<hid_t*>(kept) = first;
    return H5Iinc_ref(first);  // Positive, which ends the walk.
  };
  dataset.check(H5DSiterate_scales(dataset.id(), dimension, nullptr, keep, &scale), "find the axes of");
  return hdf5::Handle{scale, "find an axis in", dataset.file()};
}

/// A row that is larger than this must be stored, unless it is a table's, which may have gaps.
constexpr std::int64_t max_unstored_elements = 1 << 20;

class Scanner {
 public:
  explicit Scanner(const hdf5::Handle& file) : file_{file} {}

  Catalogue scan() && {
    std::vector<std::string> candidates;
    for (const std::string& path : hdf5::all_paths(file_)) {
      const hdf5::Handle object = hdf5::open(file_, path);
      if (!hdf5::is_dataset(object)) continue;
      // HDF5 would search the whole file for the name of each scale that a column refers to.
      const bool is_scale = hdf5::is_scale(object);
      if (is_scale) scales_.try_emplace(hdf5::address_of(object), KnownScale{path});
      if (leaf_of(path) != row_axis) {
        if (!is_scale) candidates.push_back(path);
      } else if (std::ranges::count(path, '/') == 1 || path.starts_with(arrays)) {
        add_table(path, object);
      }
    }
    for (const std::string& path : candidates) add_column(path);
    std::ranges::sort(found_.columns, {}, &ReportColumn::key);
    return std::move(found_);
  }

 private:
  struct KnownScale {
    std::string path;
    /// Null until a column uses it.
    std::shared_ptr<const Axis> axis{};
  };

  void add_table(const std::string& path, const hdf5::Handle& scale) {
    if (hdf5::extents_of(scale).size() != 1 || !hdf5::element_type(scale)) return;
    if (hdf5::is_scale(scale) || hdf5::extents_of(scale)[0] > max_unstored_elements) hdf5::require_stored(scale);
    std::vector<std::int64_t> iterations = hdf5::read<std::int64_t>(scale);
    if (!std::ranges::is_sorted(iterations)) {
      if (!hdf5::is_scale(scale)) return;
      throw FileError{fmt::format("The values of {} do not rise.", in_quotes(path))};
    }
    found_.iterations[path.substr(0, path.rfind('/'))] = std::move(iterations);
  }

  void add_column(const std::string& path) {
    const auto [array, table, key] = report_format::Location{path};
    const auto rows = found_.iterations.find(table);
    if (rows == found_.iterations.end()) return;
    const hdf5::Handle dataset = hdf5::open(file_, path);
    const std::optional<DType> dtype = hdf5::element_type(dataset);
    hdf5::Extents extents = hdf5::extents_of(dataset);
    if (!dtype || extents.size() > Shape::max_rank + 1) return;

    // Each of our datasets has a scale on every dimension that it has. One without is the user's, and may not fit its
    // table.
    Axes axes;
    for (unsigned dimension = 0; dimension < extents.size(); ++dimension) axes.push_back(axis_of(dataset, dimension));
    const bool ours = axes.empty() || axes.front() != nullptr;
    const bool constant = ours && (axes.empty() || axes.front()->name != row_axis);
    std::span<const std::int64_t> iterations = rows->second;
    if (constant) {
      static constexpr std::int64_t before_training = 0;
      iterations = iterations.empty() ? std::span{&before_training, 1} : iterations.first(1);
    } else if (extents.front() != iterations.size()) {
      if (!ours) return;
      throw FileError{
          fmt::format("{} has {} rows for {} iterations.", in_quotes(path), extents.front(), iterations.size())};
    } else {
      extents.erase(extents.begin());
      axes.erase(axes.begin());
    }

    if (array || std::ranges::count(axes, nullptr) > 0) axes.clear();
    for (std::size_t at = 0; at < axes.size(); ++at) {
      if (axes[at]->labels.size() + axes[at]->coordinates.size() == extents[at]) continue;
      throw FileError{fmt::format("{} does not fit its axis {}.", in_quotes(path), in_quotes(axes[at]->name))};
    }
    const double width = std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies<double>{});
    if (!iterations.empty() &&
        width > static_cast<double>(axes.empty() ? max_unstored_elements : report_format::max_row_elements))
      hdf5::require_stored(dataset, width);
    if (!found_.paths.emplace(key, path).second) return;
    if (!ours) found_.foreign.insert(key);
    const std::vector<std::int64_t> shape(extents.begin(), extents.end());
    found_.columns.push_back({key, iterations, Shape{shape}, std::move(axes), *dtype, constant});
  }

  /// Null for a dimension without a scale. Columns with the same scale share one Axis.
  std::shared_ptr<const Axis> axis_of(const hdf5::Handle& dataset, unsigned dimension) {
    const std::optional<hdf5::Handle> scale = attached_scale(dataset, dimension);
    if (!scale) return nullptr;
    const auto found = scales_.find(hdf5::address_of(*scale));
    if (found == scales_.end()) return nullptr;
    auto& [path, known] = found->second;
    if (known) return known;
    hdf5::require_stored(hdf5::open(file_, path));
    Axis axis{.name = leaf_of(path)};
    if (hdf5::holds_text(*scale)) {
      axis.labels = hdf5::read_text(*scale);
    } else if (axis.name != row_axis) {
      axis.coordinates = hdf5::read<double>(*scale);
    }
    return known = std::make_shared<const Axis>(std::move(axis));
  }

  const hdf5::Handle& file_;
  Catalogue found_;
  /// By address.
  std::unordered_map<std::uint64_t, KnownScale> scales_;
};

}  // namespace

Catalogue read_catalogue(const hdf5::Handle& file) { return Scanner{file}.scan(); }

}  // namespace spotter::detail::reporters

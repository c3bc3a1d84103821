#include "hdf5/change.hpp"

#include "format.hpp"

namespace spotter::detail::reporters {
namespace {

hdf5::Handle create(const hdf5::Handle& file, const Change& change, const NewDataset& form) {
  hdf5::DatasetOptions options{.chunk = form.chunk, .compress = form.compress};
  if (form.role == NewDataset::Role::column && form.dtype) {
    options.fill =
        form.dtype == DType::int64 ? static_cast<const void*>(&report_format::absent_count) : &report_format::absent;
  }
  hdf5::Handle dataset = form.dtype ? hdf5::create_dataset(file, change.path, *form.dtype, change.extents, options)
                                    : hdf5::create_text_dataset(file, change.path, change.extents, options);
  if (form.role == NewDataset::Role::scale) hdf5::make_scale(dataset, report_format::leaf_of(change.path));

  for (unsigned dimension = 0; dimension < form.scales.size(); ++dimension) {
    const std::string& path = form.scales[dimension];
    hdf5::Handle scale = hdf5::open(file, path);
    hdf5::attach_scale(dataset, dimension, scale);
    const std::string beside = report_format::scale_link(change.path, report_format::leaf_of(path));
    if (hdf5::kind_of(file, beside) == hdf5::Kind::missing) hdf5::link(scale, file, beside);
    scale.close();
  }
  return dataset;
}

void apply(const hdf5::Handle& file, const Change& change) {
  hdf5::Handle dataset = change.create ? create(file, change, *change.create) : hdf5::open(file, change.path);
  if (!change.create && !change.extents.empty()) hdf5::resize(dataset, change.extents);
  std::visit(
      [&]<class Cell>(const std::vector<Cell>& cells) {
        if (cells.empty()) return;
        if constexpr (Element<Cell>) {
          hdf5::write(dataset, dtype_of<Cell>, cells.data(), change.region);
        } else {
          hdf5::write_text(dataset, cells, change.region);
        }
      },
      change.cells);
  dataset.close();
}

}  // namespace

void Batch::apply_to(const hdf5::Handle& file) const {
  for (const auto& [name, value] : attributes) hdf5::write_attribute(file, name, value);
  for (const Change& change : changes) apply(file, change);
}

}  // namespace spotter::detail::reporters

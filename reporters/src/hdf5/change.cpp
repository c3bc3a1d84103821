#include "hdf5/change.hpp"

#include "format.hpp"

namespace spotter::report {
namespace {

hdf5::Handle create(const hdf5::Handle& file, const Change& change, const NewDataset& form) {
  hdf5::DatasetOptions options{.chunk = form.chunk, .compress = form.compress};
  if (form.role == NewDataset::Role::column && form.dtype) {
    options.fill =
        form.dtype == DType::int64 ? static_cast<const void*>(&report_format::absent_count) : &report_format::absent;
  }
  hdf5::Handle dataset = form.dtype ? hdf5::create_dataset(file, change.path, *form.dtype, change.extents, options)
                                    : hdf5::create_text_dataset(file, change.path, change.extents, options);
  const std::size_t leaf = change.path.rfind('/') + 1;
  if (form.role == NewDataset::Role::scale) hdf5::make_scale(dataset, change.path.substr(leaf));

  for (unsigned dimension = 0; dimension < form.scales.size(); ++dimension) {
    const std::string& path = form.scales[dimension];
    hdf5::Handle scale = hdf5::open(file, path);
    hdf5::attach_scale(dataset, dimension, scale);
    // xarray finds coordinates only in the group that it opens.
    const std::string beside = change.path.substr(0, leaf) + path.substr(path.rfind('/') + 1);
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

}  // namespace spotter::report

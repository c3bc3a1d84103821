#include "hdf5/change.hpp"

#include "format.hpp"

namespace spotter::detail::reporters {
namespace {

/// By the path of their scale.
using NewUsers = std::map<std::string, std::vector<hdf5::ScaleUser>>;

hdf5::Handle create(const hdf5::Handle& file, const Change& change, const NewDataset& form, NewUsers& users) {
  hdf5::DatasetOptions options{.chunk = form.chunk, .compress = form.compress};
  if (form.role == NewDataset::Role::column && form.dtype) {
    options.fill =
        form.dtype == DType::int64 ? static_cast<const void*>(&report_format::absent_count) : &report_format::absent;
  }
  hdf5::Handle dataset = form.dtype ? hdf5::create_dataset(file, change.path, *form.dtype, change.extents, options)
                                    : hdf5::create_text_dataset(file, change.path, change.extents, options);
  if (form.role == NewDataset::Role::scale) hdf5::make_scale(dataset, report_format::leaf_of(change.path));

  std::vector<hobj_ref_t> scales;
  for (const std::string& path : form.scales) {
    hdf5::Handle scale = hdf5::open(file, path);
    users[path].push_back({hdf5::address_of(dataset), static_cast<int>(scales.size())});
    scales.push_back(hdf5::address_of(scale));
    const std::string beside = report_format::scale_link(change.path, report_format::leaf_of(path));
    if (hdf5::kind_of(file, beside) == hdf5::Kind::missing) hdf5::link(scale, file, beside);
    scale.close();
  }
  if (!scales.empty()) hdf5::set_scales(dataset, std::move(scales));
  return dataset;
}

void apply(const hdf5::Handle& file, const Change& change, NewUsers& users) {
  hdf5::Handle dataset = change.create ? create(file, change, *change.create, users) : hdf5::open(file, change.path);
  if (!change.create && !change.extents.empty()) hdf5::resize(dataset, change.extents);
  if (change.marks_gaps) hdf5::write_attribute(dataset, "_FillValue", report_format::absent_count);
  std::visit(
      [&]<class Cell>(const std::vector<Cell>& cells) {
        if (cells.empty()) return;
        if constexpr (std::is_same_v<Cell, double>) {
          hdf5::write_doubles(dataset, cells.data(), change.region);
        } else if constexpr (Element<Cell>) {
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
  NewUsers users;
  for (const Change& change : changes) apply(file, change, users);
  for (const auto& [path, added] : users) {
    hdf5::Handle scale = hdf5::open(file, path);
    hdf5::add_users(scale, added);
    scale.close();
  }
}

}  // namespace spotter::detail::reporters

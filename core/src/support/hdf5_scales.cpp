// Dimension scales. H5DSattach_scale() rewrites a scale's list of users for each new one, which takes quadratic time
// and space. So the two attributes of the specification are written here, each once.

#include <hdf5_hl.h>

#include <cstddef>

#include "support/hdf5.hpp"

namespace spotter::detail::support::hdf5 {
namespace {

constexpr const char* attach = "attach a scale to";

void write_list(const Handle& object, const char* name, const Handle& type, hsize_t count, const void* entries) {
  const Handle shape{H5Screate_simple(1, &count, nullptr), attach, object.file()};
  Handle list{H5Acreate2(object.id(), name, type.id(), shape.id(), H5P_DEFAULT, H5P_DEFAULT), attach, object.file()};
  object.check(H5Awrite(list.id(), type.id(), entries), attach);
  list.close();
}

}  // namespace

void make_scale(const Handle& dataset, const std::string& name) {
  const Lock lock;
  dataset.check(H5DSset_scale(dataset.id(), name.c_str()), "make a scale of");
}

bool is_scale(const Handle& dataset) { return read_attribute(dataset, "CLASS") == Attribute{"DIMENSION_SCALE"}; }

void set_scales(const Handle& dataset, std::vector<hobj_ref_t> scales) {
  const Lock lock;
  std::vector<hvl_t> lists;
  lists.reserve(scales.size());
  for (hobj_ref_t& scale : scales) lists.push_back({1, &scale});
  const Handle type{H5Tvlen_create(H5T_STD_REF_OBJ), attach, dataset.file()};
  write_list(dataset, DIMENSION_LIST, type, lists.size(), lists.data());
}

void add_users(const Handle& scale, std::span<const ScaleUser> users) {
  const Lock lock;
  const Handle type{H5Tcreate(H5T_COMPOUND, sizeof(ScaleUser)), attach, scale.file()};
  scale.check(H5Tinsert(type.id(), "dataset", offsetof(ScaleUser, dataset), H5T_STD_REF_OBJ), attach);
  scale.check(H5Tinsert(type.id(), "dimension", offsetof(ScaleUser, dimension), H5T_NATIVE_INT), attach);
  std::vector<ScaleUser> all;
  if (scale.check(H5Aexists(scale.id(), REFERENCE_LIST), attach) > 0) {
    Handle list{H5Aopen(scale.id(), REFERENCE_LIST, H5P_DEFAULT), attach, scale.file()};
    const Handle shape{H5Aget_space(list.id()), attach, scale.file()};
    all.resize(scale.check(H5Sget_simple_extent_npoints(shape.id()), attach));
    scale.check(H5Aread(list.id(), type.id(), all.data()), attach);
    list.close();
    scale.check(H5Adelete(scale.id(), REFERENCE_LIST), attach);
  }
  all.insert(all.end(), users.begin(), users.end());
  write_list(scale, REFERENCE_LIST, type, all.size(), all.data());
}

}  // namespace spotter::detail::support::hdf5

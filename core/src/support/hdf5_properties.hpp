#pragma once

// What the wrapper's own files share. The caller holds a Lock.

#include "support/hdf5.hpp"

namespace spotter::detail::support::hdf5 {

/// Names are UTF-8, and missing groups on the way are created.
inline Handle link_properties(const std::string& file) {
  Handle properties{H5Pcreate(H5P_LINK_CREATE), "write", file};
  properties.check(H5Pset_char_encoding(properties.id(), H5T_CSET_UTF8), "write");
  properties.check(H5Pset_create_intermediate_group(properties.id(), 1), "write");
  return properties;
}

/// Creation properties for an object without time stamps, which would need rewriting at every change.
inline Handle timeless_properties(hid_t property_class, const std::string& file) {
  Handle properties{H5Pcreate(property_class), "write", file};
  properties.check(H5Pset_obj_track_times(properties.id(), false), "write");
  return properties;
}

}  // namespace spotter::detail::support::hdf5

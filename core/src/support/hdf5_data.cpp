// Datasets and attributes.

#include <fmt/ranges.h>
#include <unistd.h>

#include <cstring>
#include <spotter/runtime/error.hpp>

#include "support/hdf5.hpp"
#include "support/hdf5_properties.hpp"
#include "support/text.hpp"

namespace spotter::detail::support::hdf5 {
namespace {

double count_elements(const Extents& extents) {
  double count = 1;
  for (const hsize_t extent : extents) count *= static_cast<double>(extent);
  return count;
}

void require_memory(const Handle& object, double elements, double bytes_each) {
  static const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(getpagesize());
  if (elements * bytes_each <= memory) return;
  throw FileError{
      fmt::format("Cannot read {}: its {:.0f} elements do not fit in memory.", object.describe(), elements)};
}

hid_t native_type(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::float32: return H5T_NATIVE_FLOAT;
    case DType::float64: return H5T_NATIVE_DOUBLE;
    case DType::int8: return H5T_NATIVE_INT8;
    case DType::int16: return H5T_NATIVE_INT16;
    case DType::int32: return H5T_NATIVE_INT32;
    case DType::int64: return H5T_NATIVE_INT64;
    case DType::uint8: case DType::float8_e4m3: case DType::float8_e5m2: return H5T_NATIVE_UINT8;
    case DType::uint16: case DType::float16: case DType::bfloat16: return H5T_NATIVE_UINT16;
    case DType::uint32: return H5T_NATIVE_UINT32;
    case DType::uint64: break;
  }
  // clang-format on
  return H5T_NATIVE_UINT64;
}

Handle text_type(const std::string& file, std::size_t size = H5T_VARIABLE) {
  Handle type{H5Tcopy(H5T_C_S1), "write", file};
  type.check(H5Tset_size(type.id(), size), "write");
  type.check(H5Tset_cset(type.id(), H5T_CSET_UTF8), "write");
  return type;
}

Handle type_of(const Handle& dataset) { return {H5Dget_type(dataset.id()), "read", dataset.file()}; }

Handle space(const Extents& extents, const std::string& file, const hsize_t* limits = nullptr) {
  const int rank = static_cast<int>(extents.size());
  return {rank == 0 ? H5Screate(H5S_SCALAR) : H5Screate_simple(rank, extents.data(), limits), "use", file};
}

/// A region as HDF5 wants it: its place in the file, and its shape in memory.
struct Selection {
  Selection(const Handle& dataset, const Region& region) : stored{H5Dget_space(dataset.id()), "read", dataset.file()} {
    if (region.count.empty()) {
      memory = {H5Scopy(stored.id()), "read", dataset.file()};
      return;
    }
    const auto rank = static_cast<std::size_t>(dataset.check(H5Sget_simple_extent_ndims(stored.id()), "read"));
    if (region.start.size() != rank || region.count.size() != rank) {
      throw FileError{
          fmt::format("{} has {} dimensions where {} were expected.", dataset.describe(), rank, region.count.size())};
    }
    dataset.check(
        H5Sselect_hyperslab(stored.id(), H5S_SELECT_SET, region.start.data(), nullptr, region.count.data(), nullptr),
        "select from");
    memory = space(region.count, dataset.file());
  }

  [[nodiscard]] bool empty() const { return H5Sget_select_npoints(memory.id()) == 0; }

  Handle stored;
  Handle memory;
};

Handle create(const Handle& parent, const std::string& path, hid_t type, const Extents& extents,
              const DatasetOptions& options) {
  const std::string action = "create " + in_quotes(path) + " in";
  const Handle creation = timeless_properties(H5P_DATASET_CREATE, parent.file());
  const bool chunked = !options.chunk.empty();
  if (chunked) {
    parent.check(H5Pset_chunk(creation.id(), static_cast<int>(options.chunk.size()), options.chunk.data()), action);
  }
  if (options.fill != nullptr) parent.check(H5Pset_fill_value(creation.id(), type, options.fill), action);
  if (options.compress) {
    parent.check(H5Pset_shuffle(creation.id()), action);
    parent.check(H5Pset_deflate(creation.id(), 1), action);
  }
  const Extents unlimited(extents.size(), H5S_UNLIMITED);
  const Handle shape = space(extents, parent.file(), chunked ? unlimited.data() : nullptr);
  const Handle naming = link_properties(parent.file());
  return {H5Dcreate2(parent.id(), path.c_str(), type, shape.id(), naming.id(), creation.id(), H5P_DEFAULT), action,
          parent.file()};
}

void write_as(const Handle& dataset, hid_t type, const void* elements, const Region& region) {
  const Selection cells{dataset, region};
  if (cells.empty()) return;
  dataset.check(H5Dwrite(dataset.id(), type, cells.memory.id(), cells.stored.id(), H5P_DEFAULT, elements), "write");
}

void read_as(const Handle& dataset, hid_t type, void* elements, const Region& region) {
  const Selection cells{dataset, region};
  if (cells.empty()) return;
  dataset.check(H5Dread(dataset.id(), type, cells.memory.id(), cells.stored.id(), H5P_DEFAULT, elements), "read");
}

void store_attribute(const Handle& object, const std::string& name, hid_t type, const void* data) {
  const std::string action = "write the attribute " + in_quotes(name) + " of";
  if (object.check(H5Aexists(object.id(), name.c_str()), action) > 0) {
    object.check(H5Adelete(object.id(), name.c_str()), action);
  }
  const Handle naming{H5Pcreate(H5P_ATTRIBUTE_CREATE), action, object.file()};
  object.check(H5Pset_char_encoding(naming.id(), H5T_CSET_UTF8), action);
  const Handle scalar = space({}, object.file());
  Handle attribute{H5Acreate2(object.id(), name.c_str(), type, scalar.id(), naming.id(), H5P_DEFAULT), action,
                   object.file()};
  object.check(H5Awrite(attribute.id(), type, data), action);
  attribute.close();
}

/// `count` strings of the stored `type`, which `read_into(buffer)` fetches.
template <class Read>
std::vector<std::string> read_strings(const Handle& type, std::size_t count, const Read& read_into) {
  std::vector<std::string> texts;
  texts.reserve(count);
  if (type.check(H5Tis_variable_str(type.id()), "read") > 0) {
    std::vector<char*> pointers(count);
    read_into(pointers.data());
    for (char* const pointer : pointers) {
      texts.emplace_back(pointer != nullptr ? pointer : "");
      H5free_memory(pointer);
    }
    return texts;
  }
  const std::size_t width = H5Tget_size(type.id());
  std::vector<char> bytes(count * width);
  read_into(bytes.data());
  for (std::size_t at = 0; at < bytes.size(); at += width) texts.emplace_back(&bytes[at], strnlen(&bytes[at], width));
  return texts;
}

}  // namespace

Handle create_dataset(const Handle& parent, const std::string& path, DType dtype, const Extents& extents,
                      const DatasetOptions& options) {
  const Lock lock;
  return create(parent, path, native_type(dtype), extents, options);
}

Handle create_text_dataset(const Handle& parent, const std::string& path, const Extents& extents,
                           const DatasetOptions& options) {
  const Lock lock;
  return create(parent, path, text_type(parent.file()).id(), extents, options);
}

Extents extents_of(const Handle& dataset) {
  const Lock lock;
  const Handle stored{H5Dget_space(dataset.id()), "read", dataset.file()};
  Extents extents(static_cast<std::size_t>(dataset.check(H5Sget_simple_extent_ndims(stored.id()), "read")));
  dataset.check(H5Sget_simple_extent_dims(stored.id(), extents.data(), nullptr), "read");
  return extents;
}

std::optional<DType> element_type(const Handle& dataset) {
  const Lock lock;
  const Handle stored = type_of(dataset);
  const H5T_class_t family = H5Tget_class(stored.id());
  if (family != H5T_INTEGER && family != H5T_FLOAT) return std::nullopt;
  const Handle native{H5Tget_native_type(stored.id(), H5T_DIR_ASCEND), "read", dataset.file()};
  for (const DType dtype : {DType::float32, DType::float64, DType::int8, DType::int16, DType::int32, DType::int64,
                            DType::uint8, DType::uint16, DType::uint32, DType::uint64}) {
    if (H5Tequal(native.id(), native_type(dtype)) > 0) return dtype;
  }
  return std::nullopt;
}

bool holds_text(const Handle& dataset) {
  const Lock lock;
  return H5Tget_class(type_of(dataset).id()) == H5T_STRING;
}

void resize(const Handle& dataset, const Extents& extents) {
  const Lock lock;
  if (extents_of(dataset).size() != extents.size()) {
    throw FileError{fmt::format("{} does not have {} dimensions.", dataset.describe(), extents.size())};
  }
  dataset.check(H5Dset_extent(dataset.id(), extents.data()), "resize");
}

void write(const Handle& dataset, DType dtype, const void* elements, const Region& region) {
  const Lock lock;
  write_as(dataset, native_type(dtype), elements, region);
}

void read(const Handle& dataset, DType dtype, void* elements, const Region& region) {
  const Lock lock;
  read_as(dataset, native_type(dtype), elements, region);
}

std::size_t size_of(const Handle& dataset, const Region& region, std::size_t bytes_each) {
  const double size = count_elements(region.count.empty() ? extents_of(dataset) : region.count);
  const Lock lock;
  require_memory(dataset, size, static_cast<double>(std::max(bytes_each, H5Tget_size(type_of(dataset).id()))));
  return static_cast<std::size_t>(size);
}

void require_stored(const Handle& dataset, std::optional<double> elements) {
  const Lock lock;
  const Extents extents = extents_of(dataset);
  const Handle creation{H5Dget_create_plist(dataset.id()), "read", dataset.file()};
  double stored =
      static_cast<double>(H5Dget_storage_size(dataset.id())) / static_cast<double>(H5Tget_size(type_of(dataset).id()));
  if (stored >= elements.value_or(count_elements(extents))) return;
  if (H5Pget_layout(creation.id()) == H5D_CHUNKED) {
    // The chunks may be compressed.
    Extents chunk(extents.size());
    hsize_t chunks = 0;
    const Handle all{H5Dget_space(dataset.id()), "read", dataset.file()};
    dataset.check(H5Pget_chunk(creation.id(), static_cast<int>(chunk.size()), chunk.data()), "read");
    dataset.check(H5Dget_num_chunks(dataset.id(), all.id(), &chunks), "read");
    stored = static_cast<double>(chunks) * count_elements(chunk);
    if (stored >= elements.value_or(count_elements(extents))) return;
  }
  throw FileError{fmt::format("{} states the extents [{}], but the file holds at most {:.0f} of its elements.",
                              dataset.describe(), fmt::join(extents, ", "), stored)};
}

void write_text(const Handle& dataset, std::span<const std::string> texts, const Region& region) {
  const Lock lock;
  if (texts.size() != size_of(dataset, region)) throw ArgumentError{"write_text: the texts do not fill the region."};
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  write_as(dataset, type_of(dataset).id(), pointers.data(), region);
}

std::vector<std::string> read_text(const Handle& dataset, const Region& region) {
  const Lock lock;
  if (!holds_text(dataset)) throw FileError{dataset.describe() + " is not text."};
  const Handle type = type_of(dataset);
  return read_strings(type, size_of(dataset, region),
                      [&](void* buffer) { read_as(dataset, type.id(), buffer, region); });
}

void write_attribute(const Handle& object, const std::string& name, const Attribute& value) {
  const Lock lock;
  if (const auto* const integer = std::get_if<std::int64_t>(&value))
    return store_attribute(object, name, H5T_NATIVE_INT64, integer);
  if (const auto* const real = std::get_if<double>(&value))
    return store_attribute(object, name, H5T_NATIVE_DOUBLE, real);
  const char* const text = std::get<std::string>(value).c_str();
  store_attribute(object, name, text_type(object.file()).id(), &text);
}

void write_checked_text(const Handle& object, const std::string& name, const std::string& text) {
  const Lock lock;
  store_attribute(object, name, text_type(object.file(), text.size() + 1).id(), text.c_str());
}

std::optional<Attribute> read_attribute(const Handle& object, const std::string& name) {
  const Lock lock;
  const std::string action = "read the attribute " + in_quotes(name) + " of";
  if (object.check(H5Aexists(object.id(), name.c_str()), action) == 0) return std::nullopt;
  const Handle attribute{H5Aopen(object.id(), name.c_str(), H5P_DEFAULT), action, object.file()};
  const Handle shape{H5Aget_space(attribute.id()), action, object.file()};
  if (H5Sget_simple_extent_npoints(shape.id()) != 1) return std::nullopt;
  const Handle type{H5Aget_type(attribute.id()), action, object.file()};
  const auto number = [&](hid_t native, auto value) {
    object.check(H5Aread(attribute.id(), native, &value), action);
    return Attribute{value};
  };
  const H5T_class_t family = H5Tget_class(type.id());
  if (family == H5T_INTEGER) return number(H5T_NATIVE_INT64, std::int64_t{});
  if (family == H5T_FLOAT) return number(H5T_NATIVE_DOUBLE, double{});
  if (family != H5T_STRING) return std::nullopt;
  return read_strings(type, 1, [&](void* text) { object.check(H5Aread(attribute.id(), type.id(), text), action); })[0];
}

std::vector<std::string> attribute_names(const Handle& object) {
  const Lock lock;
  std::vector<std::string> names;
  const auto collect = [](hid_t /*object*/, const char* name, const H5A_info_t* /*info*/, void* found) -> herr_t {
    static_cast<std::vector<std::string>*>(found)->emplace_back(name);
    return 0;
  };
  object.check(H5Aiterate2(object.id(), H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names), "list");
  return names;
}

}  // namespace spotter::detail::support::hdf5

// A dataset for each field, with a checksum over its key, type, shape and bytes. docs/snapshots.md has the format.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <charconv>
#include <set>
#include <spotter/training/snapshot_file.hpp>

#include "support/files.hpp"
#include "support/hdf5.hpp"
#include "support/run_id.hpp"
#include "support/text.hpp"
#include "training/snapshot_fields.hpp"

namespace spotter {

using namespace detail::support;

namespace {

constexpr std::int64_t format_version = 1;
constexpr const char* version_attribute = "spotter_snapshot_format";

/// The attribute "type" is a DType's number, or this for text. Strings would lie in a part of the file that HDF5 does
/// not checksum.
constexpr std::int64_t text_type = -1;

/// Percent-encodes what HDF5 would change or refuse. A lone "%" ends a part that is empty or also names a group.
std::string path_of(std::string_view key, bool also_a_group) {
  std::string path;
  for (std::size_t begin = 0; begin <= key.size();) {
    const std::string_view part = key.substr(begin, key.find('/', begin) - begin);
    const bool plain = is_text(part) && part != "." && part != "..";
    path += begin > 0 ? "/" : "";
    for (const char byte : part)
      path += plain && byte != '%' ? std::string{byte} : fmt::format("%{:02x}", static_cast<unsigned char>(byte));
    begin += part.size() + 1;
    path += part.empty() ? "%" : "";
  }
  return also_a_group ? path + "%" : path;
}

std::string key_of(std::string_view path) {
  std::string key;
  for (std::size_t at = 0; at < path.size(); ++at) {
    unsigned char byte = 0;
    const std::string_view digits = path.substr(at + 1, 2);
    if (path[at] != '%') {
      key += path[at];
    } else if (std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ec == std::errc{}) {
      key += static_cast<char>(byte);
      at += 2;
    }
  }
  return key;
}

uLong checksum_of_heading(const std::string& key, std::int64_t type, const Shape& shape) {
  const std::string heading = fmt::format("{}\n{}\n{}\n", key, type, to_string(shape));
  return crc32_z(0, reinterpret_cast<const Bytef*>(heading.data()), heading.size());
}

std::int64_t checksum(const std::string& key, std::int64_t type, const TensorView& tensor) {
  const uLong start = checksum_of_heading(key, type, tensor.shape());
  return static_cast<std::int64_t>(
      tensor.size() > 0 ? crc32_z(start, static_cast<const Bytef*>(tensor.data()), tensor.bytes()) : start);
}

/// The id is kept as an attribute, so that two runs that went alike have equal datasets.
bool is_run_id(const std::string& key, const SavedState::mapped_type& field) {
  const auto* const text = std::get_if<std::string>(&field);
  return key == run_id_name && text != nullptr && text->size() == run_id_length && is_text(*text);
}

void write_field(const hdf5::Handle& file, const std::string& key, bool also_a_group,
                 const SavedState::mapped_type& field) {
  const auto* const text = std::get_if<std::string>(&field);
  const TensorView tensor = text != nullptr ? TensorView{text->data(), DType::uint8, {std::ssize(*text)}}
                                            : std::get<Tensor>(field).to(Device::cpu());
  const std::int64_t type = text != nullptr ? text_type : static_cast<std::int64_t>(tensor.dtype());
  hdf5::Handle dataset = hdf5::create_dataset(file, path_of(key, also_a_group), tensor.dtype(),
                                              {tensor.shape().begin(), tensor.shape().end()});
  hdf5::write(dataset, tensor.dtype(), tensor.data());
  hdf5::write_attribute(dataset, "type", type);
  hdf5::write_attribute(dataset, "crc32", checksum(key, type, tensor));
  dataset.close();
}

std::optional<std::int64_t> integer_attribute(const hdf5::Handle& object, const std::string& name) {
  const std::optional<hdf5::Attribute> value = hdf5::read_attribute(object, name);
  return value && std::holds_alternative<std::int64_t>(*value) ? std::optional{std::get<std::int64_t>(*value)}
                                                               : std::nullopt;
}

/// What a dataset says of its field.
struct Heading {
  std::string key;
  std::int64_t type, checksum;
  Shape shape;

  [[nodiscard]] DType dtype() const { return type == text_type ? DType::uint8 : static_cast<DType>(type); }
};

/// Absent for a dataset without our attributes, which a user has added.
std::optional<Heading> read_heading(const hdf5::Handle& dataset, const std::string& key) {
  const std::optional<std::int64_t> type = integer_attribute(dataset, "type");
  const std::optional<std::int64_t> expected = integer_attribute(dataset, "crc32");
  if (!type || !expected) return std::nullopt;
  if (*type < text_type || *type > static_cast<std::int64_t>(DType::uint64))
    throw FileError{in_quotes(key) + " has an unknown type."};
  hdf5::require_stored(dataset);
  const hdf5::Extents extents = hdf5::extents_of(dataset);
  if (extents.size() > Shape::max_rank) throw FileError{in_quotes(key) + " has too many dimensions."};
  const std::vector<std::int64_t> shape(extents.begin(), extents.end());
  return Heading{key, *type, *expected, Shape{shape}};
}

Tensor read_elements(const hdf5::Handle& dataset, const Heading& field) {
  Tensor tensor = Tensor::empty(field.shape, field.dtype());
  hdf5::read(dataset, tensor.dtype(), tensor.data());
  if (checksum(field.key, field.type, tensor) != field.checksum)
    throw FileError{fmt::format("The checksum of {} is wrong.", in_quotes(field.key))};
  return tensor;
}

/// Whether the file has the field's bytes at that offset.
bool lies_at(const OpenFile& file, haddr_t offset, const Heading& field) {
  uLong sum = checksum_of_heading(field.key, field.type, field.shape);
  std::size_t left = field.shape.elements() * size_of(field.dtype());
  std::vector<Bytef> block(std::min<std::size_t>(left, 1 << 20));
  while (left > 0) {
    const ssize_t count =
        pread(file.descriptor(), block.data(), std::min(left, block.size()), static_cast<off_t>(offset));
    if (count <= 0) return false;
    sum = crc32_z(sum, block.data(), count);
    offset += count;
    left -= count;
  }
  return static_cast<std::int64_t>(sum) == field.checksum;
}

/// Calls `visit` for each field of a snapshot, and returns its run's id.
std::optional<hdf5::Attribute> visit_fields(const std::filesystem::path& path,
                                            const std::function<void(const hdf5::Handle&, const Heading&)>& visit) {
  const std::string name = in_quotes(path.string());
  // A file that is missing, forbidden or in use is not damaged.
  if (flock(OpenFile{path, O_RDONLY}.descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw FileError{name + " is open for writing in another program. Close it there."};
  std::optional<std::int64_t> version;
  try {
    if (!hdf5::has_signature(path)) throw FileError{"It does not start like an HDF5 file."};
    const hdf5::Handle file = hdf5::open_to_read(path);
    version = integer_attribute(file, version_attribute);
    if (version == format_version) {
      std::set<std::string> keys;
      for (const std::string& link : hdf5::all_paths(file)) {
        const hdf5::Handle object = hdf5::open(file, link);
        const auto field = hdf5::is_dataset(object) ? read_heading(object, key_of(link)) : std::nullopt;
        if (field && keys.insert(field->key).second) visit(object, *field);
      }
      if (integer_attribute(file, "fields") != std::ssize(keys)) throw FileError{"Some of its fields are missing."};
      return hdf5::read_attribute(file, run_id_name);
    }
  } catch (const FileError& error) {
    throw DamagedSnapshotError{fmt::format("The snapshot {} is damaged. {}", name, error.what())};
  }
  if (!version) throw FileError{name + " is an HDF5 file, but not a Spotter snapshot."};
  throw FileError{fmt::format("{} is a snapshot in a newer format, {}. This Spotter reads format {}; update it.", name,
                              *version, format_version)};
}

}  // namespace

void write_snapshot(const std::filesystem::path& path, const SavedState& state) {
  replace_file(path, [&](const std::filesystem::path& name) {
    const hdf5::Lock no_fork;
    hdf5::Handle file = hdf5::create_file(name);
    hdf5::write_attribute(file, version_attribute, format_version);
    std::int64_t fields = 0;
    for (const auto& [key, field] : state) {
      if (is_run_id(key, field)) {
        hdf5::write_checked_text(file, key, std::get<std::string>(field));
        continue;
      }
      ++fields;
      const auto below = state.lower_bound(key + '/');
      write_field(file, key, below != state.end() && below->first.starts_with(key + '/'), field);
    }
    hdf5::write_attribute(file, "fields", fields);
    file.close();
  });
}

SavedState read_snapshot(const std::filesystem::path& path) {
  SavedState state;
  const auto id = visit_fields(path, [&](const hdf5::Handle& dataset, const Heading& field) {
    const Tensor tensor = read_elements(dataset, field);
    const auto* const bytes = static_cast<const char*>(tensor.data());
    if (field.type == text_type) {
      state.emplace(field.key, std::string{bytes, bytes + tensor.size()});
    } else {
      state.emplace(field.key, tensor);
    }
  });
  if (id && std::holds_alternative<std::string>(*id)) state.emplace(run_id_name, std::get<std::string>(*id));
  return state;
}

std::vector<detail::training::SnapshotField> detail::training::locate_fields(const std::filesystem::path& path,
                                                                             const OpenFile& file) {
  std::vector<SnapshotField> fields;
  visit_fields(path, [&](const hdf5::Handle& dataset, const Heading& field) {
    const hdf5::Lock lock;
    const haddr_t offset = H5Dget_offset(dataset.id());
    SnapshotField place{field.key, field.dtype(), field.shape, offset};
    if (offset == HADDR_UNDEF || !lies_at(file, offset, field)) place.loaded = read_elements(dataset, field);
    if (field.type != text_type) fields.push_back(std::move(place));
  });
  return fields;
}

void save_snapshot(const std::filesystem::path& path, const Saveable& object) {
  SavedState state;
  const Serializer fields{state, Serializer::Mode::save};
  object.function()(fields);
  write_snapshot(path, state);
}

void load_snapshot(const std::filesystem::path& path, const Saveable& object, std::string_view group) {
  SavedState state = read_snapshot(path);
  const Serializer whole{state, Serializer::Mode::load};
  const Serializer fields = group.empty() ? whole : whole.child(group);
  try {
    fields.check_all(object.function());
  } catch (const ArgumentError& error) {
    throw ArgumentError{fmt::format("Loading {}: {}", in_quotes(path.string()), error.what())};
  }
  object.function()(fields);
}

}  // namespace spotter

// Encodes chunks of doubles for HDF5's shuffle and deflate filters, which then read them as usual. HDF5's own encoder
// gives all eight byte planes one Huffman code. A code for each plane makes noisy statistics a tenth smaller.

#include <zlib.h>

#include <algorithm>
#include <spotter/runtime/error.hpp>

#include "support/hdf5.hpp"

namespace spotter::detail::support::hdf5 {
namespace {

std::vector<Bytef> encode(const std::vector<double>& cells) {
  z_stream stream{};
  if (deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS, 8, Z_RLE) != Z_OK)
    throw OutOfMemoryError{"Compressing a report: out of memory."};
  constexpr std::size_t block_headers = 128;
  std::vector<Bytef> packed(deflateBound(&stream, cells.size() * sizeof(double)) + block_headers);
  stream.next_out = packed.data();
  stream.avail_out = static_cast<uInt>(packed.size());
  const auto* const bytes = reinterpret_cast<const Bytef*>(cells.data());
  std::vector<Bytef> plane(cells.size());
  int status = Z_OK;
  for (std::size_t byte = 0; byte < sizeof(double) && status == Z_OK; ++byte) {
    for (std::size_t cell = 0; cell < cells.size(); ++cell) plane[cell] = bytes[cell * sizeof(double) + byte];
    stream.next_in = plane.data();
    stream.avail_in = static_cast<uInt>(plane.size());
    status = deflate(&stream, byte + 1 < sizeof(double) ? Z_BLOCK : Z_FINISH);
  }
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (status != Z_STREAM_END) throw FileError{"Compressing a report: zlib did not finish a chunk."};
  return packed;
}

/// Calls `visit(point)` for the points of [begin, end) that lie `step` apart, in row-major order. None is empty.
template <class Visit>
void for_each_point(const Extents& begin, const Extents& end, const Extents& step, Visit visit) {
  Extents point = begin;
  for (std::size_t dimension = point.size(); dimension > 0;) {
    visit(point);
    for (dimension = point.size(); dimension > 0; --dimension) {
      point[dimension - 1] += step[dimension - 1];
      if (point[dimension - 1] < end[dimension - 1]) break;
      point[dimension - 1] = begin[dimension - 1];
    }
  }
}

std::size_t offset_in(const Region& block, const Extents& point) {
  std::size_t offset = 0;
  for (std::size_t dimension = 0; dimension < point.size(); ++dimension)
    offset = offset * block.count[dimension] + point[dimension] - block.start[dimension];
  return offset;
}

Region overlap(const Region& a, const Region& b) {
  Region both = a;
  for (std::size_t dimension = 0; dimension < a.start.size(); ++dimension) {
    both.start[dimension] = std::max(a.start[dimension], b.start[dimension]);
    both.count[dimension] = std::min(a.start[dimension] + a.count[dimension], b.start[dimension] + b.count[dimension]) -
                            both.start[dimension];
  }
  return both;
}

Extents end_of(const Region& region) {
  Extents end = region.start;
  std::ranges::transform(end, region.count, end.begin(), std::plus{});
  return end;
}

/// Copies the cells that both blocks have.
void copy_overlap(const double* source, const Region& from, double* target, const Region& to) {
  const Region both = overlap(from, to);
  for_each_point(both.start, end_of(both), Extents(both.start.size(), 1),
                 [&](const Extents& point) { target[offset_in(to, point)] = source[offset_in(from, point)]; });
}

/// A tool such as h5repack may have given the dataset other filters.
bool has_our_filters(const Handle& dataset, const Handle& creation) {
  const auto filter = [&](unsigned index) {
    return H5Pget_filter2(creation.id(), index, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
  };
  if (H5Pget_nfilters(creation.id()) != 2 || filter(0) != H5Z_FILTER_SHUFFLE || filter(1) != H5Z_FILTER_DEFLATE)
    return false;
  const Handle type{H5Dget_type(dataset.id()), "write", dataset.file()};
  return H5Tequal(type.id(), H5T_NATIVE_DOUBLE) > 0;
}

}  // namespace

void write_doubles(const Handle& dataset, const double* cells, const Region& region) {
  const Lock lock;
  const std::size_t rank = region.count.size();
  if (rank < 2 || size_of(dataset, region) == 0) return write(dataset, DType::float64, cells, region);
  const Handle creation{H5Dget_create_plist(dataset.id()), "write", dataset.file()};
  const Region all{Extents(rank), extents_of(dataset)};
  if (all.count.size() != rank || !has_our_filters(dataset, creation))
    return write(dataset, DType::float64, cells, region);

  Extents shape(rank);
  double fill = 0;
  dataset.check(H5Pget_chunk(creation.id(), static_cast<int>(rank), shape.data()), "write");
  dataset.check(H5Pget_fill_value(creation.id(), H5T_NATIVE_DOUBLE, &fill), "write");
  Extents first = region.start;
  for (std::size_t dimension = 0; dimension < rank; ++dimension)
    first[dimension] -= first[dimension] % shape[dimension];

  for_each_point(first, end_of(region), shape, [&](const Extents& start) {
    const Region chunk{start, shape};
    std::vector<double> whole(size_of(dataset, chunk), fill);
    if (const Region stored = overlap(chunk, all); overlap(stored, region).count != stored.count)
      copy_overlap(read<double>(dataset, stored).data(), stored, whole.data(), chunk);
    copy_overlap(cells, region, whole.data(), chunk);
    const std::vector<Bytef> packed = encode(whole);
    dataset.check(H5Dwrite_chunk(dataset.id(), H5P_DEFAULT, 0, start.data(), packed.size(), packed.data()), "write");
  });
}

}  // namespace spotter::detail::support::hdf5

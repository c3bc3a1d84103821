#include "tensorboard/events.hpp"

#include <bit>
#include <boost/crc.hpp>
#include <boost/endian/buffers.hpp>
#include <chrono>
#include <cmath>
#include <fstream>
#include <numeric>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <vector>

#include "support/files.hpp"

namespace spotter::tensorboard {
namespace {

using protozero::pbf_writer;
using Word = boost::endian::little_uint32_buf_t;

// Field numbers, from TensorFlow's event.proto and summary.proto.
namespace event {
constexpr int wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;
}
namespace session_log {
constexpr int status = 1, start = 1;
}
namespace value {
constexpr int in_summary = 1, tag = 1, simple_value = 2, image = 4, histogram = 5;
}
namespace image {
constexpr int height = 1, width = 2, colorspace = 3, encoded = 4;
}
namespace histogram {
constexpr int min = 1, max = 2, num = 3, sum = 4, sum_squares = 5, bucket_limit = 6, bucket = 7;
}

struct Header {
  boost::endian::little_uint64_buf_t length;
  Word checksum;
};

/// CRC-32C, masked as the format asks.
std::uint32_t checksum(const void* bytes, std::size_t size) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes, size);
  return std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xa282ead8;
}

template <class Fill>
std::string event_record(std::int64_t step, Fill fill) {
  std::string message;
  pbf_writer writer{message};
  writer.add_double(event::wall_time,
                    std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  writer.add_int64(event::step, step);
  fill(writer);

  Header header{};
  header.length = message.size();
  header.checksum = checksum(&header.length, sizeof header.length);
  const Word footer{checksum(message.data(), message.size())};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + message +
         std::string(reinterpret_cast<const char*>(&footer), sizeof footer);
}

template <class Fill>
void add_value(std::string& summary, const std::string& tag, Fill fill) {
  pbf_writer parent{summary};
  pbf_writer writer{parent, value::in_summary};
  writer.add_string(value::tag, tag);
  fill(writer);
}

}  // namespace

void Summary::add_scalar(const std::string& tag, double value) {
  add_value(message_, tag,
            [&](pbf_writer& writer) { writer.add_float(value::simple_value, static_cast<float>(value)); });
}

void Summary::add_histogram(const std::string& tag, const Histogram& histogram) {
  const std::span<const double> counts = histogram.counts;
  std::vector<double> limits;
  for (std::size_t bin = 1; bin <= counts.size(); ++bin) {
    limits.push_back(
        std::lerp(histogram.min, histogram.max, static_cast<double>(bin) / static_cast<double>(counts.size())));
  }
  add_value(message_, tag, [&](pbf_writer& parent) {
    pbf_writer writer{parent, value::histogram};
    writer.add_double(histogram::min, histogram.min);
    writer.add_double(histogram::max, histogram.max);
    writer.add_double(histogram::num, std::reduce(counts.begin(), counts.end()));
    writer.add_double(histogram::sum, histogram.sum);
    writer.add_double(histogram::sum_squares, histogram.squares);
    writer.add_packed_double(histogram::bucket_limit, limits.begin(), limits.end());
    writer.add_packed_double(histogram::bucket, counts.begin(), counts.end());
  });
}

void Summary::add_image(const std::string& tag, int height, int width, int channels, const std::string& png) {
  add_value(message_, tag, [&](pbf_writer& parent) {
    pbf_writer writer{parent, value::image};
    writer.add_int32(image::height, height);
    writer.add_int32(image::width, width);
    writer.add_int32(image::colorspace, channels);
    writer.add_bytes(image::encoded, png);
  });
}

std::string Summary::record(std::int64_t step) const {
  return message_.empty()
             ? ""
             : event_record(step, [&](pbf_writer& writer) { writer.add_message(event::summary, message_); });
}

std::string opening_records(std::optional<std::int64_t> restart) {
  std::string records =
      event_record(0, [](pbf_writer& writer) { writer.add_string(event::file_version, "brain.Event:2"); });
  if (!restart) return records;
  return records + event_record(*restart, [](pbf_writer& parent) {
           pbf_writer{parent, event::session_log}.add_enum(session_log::status, session_log::start);
         });
}

std::uintmax_t bytes_up_to(const std::filesystem::path& file, std::int64_t step) {
  std::ifstream stream{file, std::ios::binary};
  if (!stream) fail_on_file("read", file);
  std::uintmax_t good = 0;
  Header header{};
  Word footer{};
  for (std::string message; stream.read(reinterpret_cast<char*>(&header), sizeof header); good = stream.tellg()) {
    if (header.checksum.value() != checksum(&header.length, sizeof header.length)) break;
    message.resize(header.length.value());
    stream.read(message.data(), std::ssize(message)).read(reinterpret_cast<char*>(&footer), sizeof footer);
    if (!stream || footer.value() != checksum(message.data(), message.size())) break;
    if (protozero::pbf_reader reader{message}; reader.next(event::step) && reader.get_int64() > step) break;
  }
  return good;
}

}  // namespace spotter::tensorboard

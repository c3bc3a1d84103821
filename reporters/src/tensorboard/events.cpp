#include "tensorboard/events.hpp"

#include <bit>
#include <boost/crc.hpp>
#include <boost/endian/buffers.hpp>
#include <chrono>
#include <cmath>
#include <fstream>
#include <numeric>
#include <vector>

#include "support/files.hpp"
#include "tensorboard/wire.hpp"

namespace spotter::detail::reporters::tensorboard {

using namespace support;

namespace {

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

/// A record of an event: its time, its step, and one field that says what happened.
std::string event_record(std::int64_t step, int field, std::string_view contents) {
  const double now = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  const std::string message =
      Message{}.real(event::wall_time, now).integer(event::step, step).text(field, contents).bytes();
  Header header{};
  header.length = message.size();
  header.checksum = checksum(&header.length, sizeof header.length);
  const Word footer{checksum(message.data(), message.size())};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + message +
         std::string(reinterpret_cast<const char*>(&footer), sizeof footer);
}

/// Of an event that event_record() made, where two one-byte keys and the time come before it.
std::int64_t step_of(std::string_view message) {
  return Message::read_varint(message.substr(std::min(message.size(), 2 + sizeof(double))));
}

std::string in_summary(Message content, const std::string& tag) {
  return Message{}.nested(value::in_summary, content.text(value::tag, tag)).bytes();
}

}  // namespace

void Summary::add_scalar(const std::string& tag, double value) {
  message_ += in_summary(Message{}.real(value::simple_value, static_cast<float>(value)), tag);
}

void Summary::add_histogram(const std::string& tag, const Histogram& histogram) {
  const std::span<const double> counts = histogram.counts;
  std::vector<double> limits;
  for (std::size_t bin = 1; bin <= counts.size(); ++bin) {
    limits.push_back(
        std::lerp(histogram.min, histogram.max, static_cast<double>(bin) / static_cast<double>(counts.size())));
  }
  Message bins;
  bins.real(histogram::min, histogram.min).real(histogram::max, histogram.max);
  bins.real(histogram::num, std::reduce(counts.begin(), counts.end()));
  bins.real(histogram::sum, histogram.sum).real(histogram::sum_squares, histogram.squares);
  bins.reals(histogram::bucket_limit, limits).reals(histogram::bucket, counts);
  message_ += in_summary(Message{}.nested(value::histogram, bins), tag);
}

void Summary::add_image(const std::string& tag, int height, int width, int channels, const std::string& png) {
  Message picture;
  picture.integer(image::height, height).integer(image::width, width).integer(image::colorspace, channels);
  message_ += in_summary(Message{}.nested(value::image, picture.text(image::encoded, png)), tag);
}

std::string Summary::record(std::int64_t step) const {
  return message_.empty() ? "" : event_record(step, event::summary, message_);
}

std::string opening_records(std::int64_t first_step, bool follows_others) {
  const std::string start =
      event_record(first_step, event::session_log, Message{}.integer(session_log::status, session_log::start).bytes());
  // TensorBoard ignores the first start that it sees, and the earlier files may have none.
  return event_record(0, event::file_version, "brain.Event:2") + start + (follows_others ? start : "");
}

std::uintmax_t bytes_up_to(const std::filesystem::path& file, std::int64_t step) {
  std::ifstream stream{file, std::ios::binary};
  if (!stream) fail_on_file("read", file);
  std::uintmax_t good = 0;
  Header header{};
  Word footer{};
  for (std::string message; stream.read(reinterpret_cast<char*>(&header), sizeof header); good = stream.tellg()) {
    if (header.checksum.value() != checksum(&header.length, sizeof header.length)) break;
    if (std::error_code unknown; header.length.value() > std::filesystem::file_size(file, unknown)) break;
    message.resize(header.length.value());
    stream.read(message.data(), std::ssize(message)).read(reinterpret_cast<char*>(&footer), sizeof footer);
    if (!stream || footer.value() != checksum(message.data(), message.size())) break;
    if (step_of(message) > step) break;
  }
  return good;
}

}  // namespace spotter::detail::reporters::tensorboard

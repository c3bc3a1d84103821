#pragma once

#include <bit>
#include <map>
#include <spotter/reporters/report_reader.hpp>
#include <string>
#include <vector>

namespace spotter::test {

/// Everything in a report but the clock times, bit for bit: iterations, labels and cells.
inline std::map<std::string, std::string> contents_of(const std::filesystem::path& report) {
  const ReportReader reader{report};
  std::map<std::string, std::string> contents;
  for (const ReportColumn& column : reader.columns()) {
    std::string& text = contents[column.key];
    for (const std::int64_t iteration : column.iterations) text += std::to_string(iteration) + ",";
    for (const auto& axis : column.axes) {
      for (const std::string& label : axis->labels) text += label + ",";
    }
    if (column.key == "main/elapsed_time") continue;
    for (const double cell : reader.read(column.key)) text += std::to_string(std::bit_cast<std::uint64_t>(cell)) + ",";
  }
  return contents;
}

}  // namespace spotter::test

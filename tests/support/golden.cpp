#include "support/golden.hpp"

#include <cstdlib>

#include "support/test.hpp"

namespace spotter::test {

nlohmann::json golden(const std::string& file) {
  const char* const chosen = std::getenv("SPOTTER_GOLDEN_DIR");
  const std::filesystem::path folder = chosen != nullptr ? chosen : SPOTTER_TEST_DATA "/golden";
  return nlohmann::json::parse(read_file(folder / file));
}

const nlohmann::json& expected(const nlohmann::json& recorded, const std::string& field) {
  return recorded.contains("corrected") && recorded["corrected"].contains(field) ? recorded["corrected"][field]
                                                                                 : recorded.at(field);
}

Interval interval(const nlohmann::json& recorded) {
  return recorded.at("unit") == "epoch" ? epochs(recorded.at("period")) : iterations(recorded.at("period"));
}

double number(const nlohmann::json& recorded) {
  return recorded.is_string() ? std::stod(recorded.get<std::string>()) : recorded.get<double>();
}

}  // namespace spotter::test

#include "support/golden.hpp"

#include <cstdlib>

#include "support/test.hpp"

namespace spotter::test {

nlohmann::json golden(const std::string& file) {
  const char* const chosen = std::getenv("SPOTTER_GOLDEN_DIR");
  const std::filesystem::path folder = chosen != nullptr ? chosen : SPOTTER_TEST_DATA "/golden";
  return nlohmann::json::parse(read_file(folder / file));
}

double number(const nlohmann::json& recorded) {
  return recorded.is_string() ? std::stod(recorded.get<std::string>()) : recorded.get<double>();
}

}  // namespace spotter::test

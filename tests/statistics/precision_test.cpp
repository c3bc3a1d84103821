#include <algorithm>
#include <cmath>

#include "statistics/reference/reference.hpp"

using namespace spotter;

TEST_CASE("precision risks equal a count against each type's published limits") {
  struct Limits {
    DType dtype;
    double smallest, largest;
  };
  const Limits limits = GENERATE(Limits{DType::float16, 0x1p-24, 65504}, Limits{DType::float8_e4m3, 0x1p-9, 448},
                                 Limits{DType::float8_e5m2, 0x1p-16, 57344});
  test::Random random{1};
  for (int round = 0; round < 20; ++round) {
    std::vector<double> values(200);
    std::normal_distribution<double> exponent{3.0 * round - 35, 8};
    for (double& value : values) value = std::exp2(exponent(random));
    const std::vector<double> counts =
        StatisticsEngine{}
            .compute({TensorView{values}}, {.statistics = {Statistic::exponents}})[Statistic::exponents]
            .to_host();
    const PrecisionRisk risk = precision_risk(counts, limits.dtype);
    const auto share_below = [&](double bound) {
      return static_cast<double>(std::ranges::count_if(values, [&](double value) { return value < bound; })) / 200;
    };
    CHECK(risk.underflow == share_below(limits.smallest / 2));
    CHECK(risk.overflow == Approx(1 - share_below(std::exp2(std::ceil(std::log2(limits.largest))))).margin(1e-12));
    CHECK(risk.scaled_underflow == share_below(limits.smallest / 2 / risk.best_scale));
    CHECK(std::ranges::max(values) * risk.best_scale <= limits.largest);
    CHECK(std::ranges::max(values) * risk.best_scale > limits.largest / 4);
  }
}

#include "qp_layer/layer/quadratic_program.hpp"

#include "nn/gradients.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

Tensor matrix(const std::vector<float>& values, std::int64_t rows) {
  return Tensor::from(values, {rows, std::ssize(values) / rows}, device());
}

TensorView solve(const QuadraticProgram::Matrices& matrices, const Tensor& p) {
  nn::Sequential model{device()};
  model.add("qp", QuadraticProgram{matrices});
  return model.predict(p);
}

}  // namespace

TEST_CASE("a quadratic program finds known optima", "[device]") {
  const Tensor identity = matrix({1, 0, 0, 1}, 2);
  const Tensor p = matrix({-3, -0.5, 2, -7}, 2);
  check_close(solve({.Q = identity}, p).to_host(), {3, 0.5, -2, 7}, 1e-6);
  check_close(solve({.Q = identity, .G = identity, .h = floats({1, 1})}, p).to_host(), {1, 0.5, -2, 1}, 1e-6);
  check_close(solve({.Q = identity, .A = matrix({1, 1}, 1), .b = floats({1})}, p).to_host(), {1.75, -0.75, -4, 5},
              1e-6);
  CHECK_THROWS_WITH(solve({.Q = identity, .G = matrix({1, 0, -1, 0}, 2), .h = floats({-1, -1})}, p),
                    says("example 0 has no solution"));
  CHECK_THROWS_WITH(solve({.Q = matrix({1, 0, 0, -1}, 2)}, p), says("not positive definite"));
  CHECK_THROWS_WITH(solve({.Q = identity, .G = identity}, p), says("G [2, 2], h [0]"));
}

TEST_CASE("a quadratic program's gradients equal finite differences, with and without equalities", "[device]") {
  for (const std::int64_t equalities : {0, 1}) {
    CAPTURE(equalities);
    nn::Random random{7};
    nn::Sequential model{device(), {.seed = 3}};
    model.add("before", nn::Linear{2, 3});
    model.add("qp", QuadraticProgram{{.Q = matrix({2, 0.5, 0, 0.5, 1, 0.2F, 0, 0.2F, 1.5}, 3),
                                      .G = random.normal({4, 3}),
                                      .h = floats({0.5, 0.4F, 0.6F, 0.3F}),
                                      .A = random.normal({equalities, 3}),
                                      .b = random.normal({equalities}, {}, 0.1)}});
    const nn::Batch batch{random.normal({5, 2}, device(), 2), random.normal({5, 3}, device())};
    check_gradients(model, batch, nn::mean_squared_error, 2e-3);
    const Numbers of_h = model.weight("qp/h").grad().value().to_host();
    CHECK(std::ranges::any_of(of_h, [](double slope) { return std::abs(slope) > 0.02; }));
  }
}

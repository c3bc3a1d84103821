// The layer computes on the host, whatever the model's device: to_host() brings its operands there, and Tensor::from
// takes the results back to the stream that they came from.

#include "quadratic_program.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <spotter/runtime/error.hpp>

#include "solver.hpp"

using namespace spotter;
using qp::Matrix, qp::Vector;

namespace {

Matrix to_matrix(const TensorView& tensor, Eigen::Index columns) {
  const std::vector<double> values = tensor.to_host();
  return Matrix::Map(values.data(), tensor.size() / columns, columns);
}

Tensor to_tensor(const Matrix& matrix, const TensorView& like) {
  return Tensor::from(std::vector<float>(matrix.data(), matrix.data() + matrix.size()), like.shape(), like.stream());
}

/// An empty tensor if the layer has no such weight.
Tensor data_of(const nn::Weights& weights, const std::string& name) {
  const auto found = std::ranges::find(weights, name, &nn::NamedWeight::name);
  return found != weights.end() ? found->weight.data() : Tensor{};
}

}  // namespace

struct QuadraticProgram::Solved {
  qp::Problem problem;
  std::vector<qp::Point> solutions{};
};

QuadraticProgram::QuadraticProgram(const Matrices& matrices) {
  const auto& [Q, G, h, A, b] = matrices;
  const std::int64_t n = Q.shape().rank() == 2 ? Q.shape()[0] : 0;
  const auto fits = [n](const Tensor& matrix, std::int64_t rows) {
    return rows == 0 ? matrix.size() == 0 : matrix.shape() == Shape{rows, n};
  };
  if (n == 0 || !fits(Q, n) || !fits(G, h.size()) || !fits(A, b.size())) {
    throw ArgumentError{"QuadraticProgram: Q is " + to_string(Q.shape()) + ", G " + to_string(G.shape()) + ", h " +
                        to_string(h.shape()) + ", A " + to_string(A.shape()) + " and b " + to_string(b.shape()) +
                        ", but they must be [n, n], [m, n], [m], [k, n] and [k], with no dimension for the examples."};
  }
  for (const auto& [name, tensor] : {std::pair{"Q", Q}, {"G", G}, {"h", h}, {"A", A}, {"b", b}}) {
    if (tensor.size() > 0) weights_.push_back({name, nn::Weight{tensor.clone()}});
  }
}

TensorView QuadraticProgram::forward(const nn::ForwardPass& pass) {
  const std::int64_t n = data_of(weights_, "Q").shape()[0];
  if (pass.input.shape() != Shape{pass.input.shape()[0], n}) {
    throw ArgumentError{label() + ": the input has shape " + to_string(pass.input.shape()) +
                        ", but each example must have " + std::to_string(n) + " values."};
  }
  const auto matrix = [&](const char* name, Eigen::Index columns) {
    return to_matrix(data_of(weights_, name), columns);
  };
  const Matrix Q = matrix("Q", n);
  auto solved = std::make_shared<Solved>(
      Solved{{(Q + Q.transpose()) / 2, matrix("G", n), matrix("A", n), matrix("h", 1), matrix("b", 1)}});
  if (solved->problem.Q.llt().info() != Eigen::Success) throw ArgumentError{label() + ": Q is not positive definite."};

  Matrix rows = to_matrix(pass.input, n);
  for (Eigen::Index example = 0; example < rows.rows(); ++example) {
    const std::optional<qp::Point> solution = solved->problem.solve(rows.row(example));
    if (!solution) {
      throw ArgumentError{
          label() + ": example " + std::to_string(example) +
          " has no solution. The constraints contradict each other, A repeats a row, or a value is NaN."};
    }
    rows.row(example) = solved->solutions.emplace_back(*solution).z;
  }
  if (pass.training) solved_ = std::move(solved);
  return to_tensor(rows, pass.input);
}

TensorView QuadraticProgram::backward(const nn::BackwardPass& pass) {
  const qp::Problem& problem = solved_->problem;
  const auto zeros_like = [](const auto& matrix) -> Matrix { return Matrix::Zero(matrix.rows(), matrix.cols()); };
  std::map<std::string, Matrix> slopes{{"Q", zeros_like(problem.Q)},
                                       {"G", zeros_like(problem.G)},
                                       {"h", zeros_like(problem.h)},
                                       {"A", zeros_like(problem.A)},
                                       {"b", zeros_like(problem.b)}};

  // One more linear solve for each example says how its optimum moves, and every gradient follows from that.
  Matrix rows = to_matrix(pass.gradient, problem.Q.rows());
  for (Eigen::Index example = 0; example < rows.rows(); ++example) {
    const qp::Point& x = solved_->solutions[example];
    const qp::Point d = problem.linearised(x, -rows.row(example), zeros_like(problem.h), zeros_like(problem.b));
    rows.row(example) = d.z;
    slopes["Q"] += (d.z * x.z.transpose() + x.z * d.z.transpose()) / 2;
    slopes["G"] += d.lambda * x.z.transpose() + x.lambda * d.z.transpose();
    slopes["h"] -= d.lambda;
    slopes["A"] += d.nu * x.z.transpose() + x.nu * d.z.transpose();
    slopes["b"] -= d.nu;
  }
  if (pass.needs_weight_gradients) {
    for (const nn::NamedWeight& named : weights_)
      named.weight.add_grad(to_tensor(slopes.at(named.name), named.weight.data()));
  }
  return to_tensor(rows, pass.input);
}

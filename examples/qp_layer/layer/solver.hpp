#pragma once

// A primal-dual interior-point method for small dense quadratic programs. Matrices without rows need no special case.

#include <Eigen/LU>
#include <optional>

namespace qp {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;

/// The variables, the multipliers of Gz ≤ h and of Az = b, and the slacks h - Gz.
struct Point {
  Vector z, lambda, nu, slack;
};

struct Problem {
  Matrix Q, G, A;
  Vector h, b;

  /// Solves the optimality conditions, linearised at a point, for (dz, dlambda, dnu):
  ///
  ///     Q dz + Gᵀ dlambda + Aᵀ dnu = first,    G dz - (slack / lambda) dlambda = second,    A dz = third.
  [[nodiscard]] Point linearised(const Point& at, const Vector& first, const Vector& second,
                                 const Vector& third) const {
    const Eigen::Index n = Q.rows();
    const Eigen::Index m = G.rows();
    const Eigen::Index k = A.rows();
    Matrix system = Matrix::Zero(n + m + k, n + m + k);
    system.block(n, 0, m, n) = G;
    system.block(n + m, 0, k, n) = A;
    system += Matrix{system.transpose()};
    system.topLeftCorner(n, n) = Q;
    system.diagonal().segment(n, m) = -at.slack.cwiseQuotient(at.lambda);
    Vector right(n + m + k);
    right << first, second, third;
    const Vector d = system.partialPivLu().solve(right);
    return {d.head(n), d.segment(n, m), d.tail(k), {}};
  }

  /// Nothing if there is no solution, or more than one.
  [[nodiscard]] std::optional<Point> solve(const Vector& p) const {
    constexpr int most_steps = 100;
    constexpr double shrink = 0.1;
    const double tolerance = 1e-10 * (1 + p.norm() + h.norm() + b.norm());
    Point x{Vector::Zero(Q.rows()), Vector::Ones(G.rows()), Vector::Zero(A.rows()), Vector::Ones(G.rows())};
    for (int step = 0; step < most_steps; ++step) {
      const Vector stationarity = Q * x.z + p + G.transpose() * x.lambda + A.transpose() * x.nu;
      const Vector inequality = G * x.z + x.slack - h;
      const Vector equality = A * x.z - b;
      const double gap = x.slack.dot(x.lambda);
      if (stationarity.norm() + inequality.norm() + equality.norm() + gap < tolerance) return x;

      // Newton's step towards a point where each slack * lambda is a fraction of their mean.
      const double aim = shrink * gap / static_cast<double>(std::max<Eigen::Index>(G.rows(), 1));
      const Vector to_aim = aim * x.lambda.cwiseInverse() - x.slack;
      Point d = linearised(x, -stationarity, -inequality - to_aim, -equality);
      d.slack = -inequality - G * d.z;
      double length = 1;
      for (Eigen::Index i = 0; i < G.rows(); ++i) {
        if (d.slack[i] < 0) length = std::min(length, -0.99 * x.slack[i] / d.slack[i]);
        if (d.lambda[i] < 0) length = std::min(length, -0.99 * x.lambda[i] / d.lambda[i]);
      }
      x = {x.z + length * d.z, x.lambda + length * d.lambda, x.nu + length * d.nu, x.slack + length * d.slack};
    }
    return std::nullopt;
  }
};

}  // namespace qp

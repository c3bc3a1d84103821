#pragma once

// Two reports side by side: which columns and cells belong together, and which of those differ.

#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "diff/options.hpp"
#include "first_difference.hpp"

namespace spotter::cli {

/// The parts of a step, in the order of cause.
enum class Stage : std::uint8_t {
  setup,
  weights,
  outputs,
  loss,
  output_gradients,
  gradients,
  step_numbers,
  optimizer_state,
  update,
  updated_weights,
  other,
};

struct PairedColumn {
  const ReportColumn* a;
  const ReportColumn* b;
  Stage stage;
  /// Of several statistics that differ in one tensor, the lowest says most.
  int rank;

  /// Of the tensor at that place of A's first axis. Empty if the column has no labels.
  [[nodiscard]] std::string label(std::size_t index) const;
};

struct UnequalCell {
  std::int64_t iteration = 0;
  /// Its place on A's first axis, or 0 if that has no labels.
  std::size_t label = 0;
  double a = 0, b = 0;
  /// The relative difference. It is 0 where none is meaningful, as for a fingerprint or for rounding noise.
  double gap = 0;
};

/// Keeps the earliest of the cells that it is shown, in the order of cause.
class FirstDifference {
 public:
  void note(const PairedColumn& column, const UnequalCell& cell);
  [[nodiscard]] const std::optional<Difference>& found() const { return found_; }

 private:
  std::optional<Difference> found_;
  std::tuple<std::int64_t, Stage, std::int64_t, int> order_;
};

/// What only one report has.
struct Unpaired {
  std::set<std::string> keys, tensors;
  /// By table.
  std::map<std::string, std::vector<std::int64_t>> iterations;
};

/// Borrows the reports.
class PairedReports {
 public:
  PairedReports(const ReportReader& a, const ReportReader& b, DiffOptions options);

  struct Counts {
    /// Cells that both runs reported, and that only one did, in the rows that both have.
    std::int64_t both = 0, only_a = 0, only_b = 0;
  };

  /// Visits the cells that are not equal, by rising iteration up to `last`.
  Counts walk(const PairedColumn& column, const std::function<void(const UnequalCell&)>& visit,
              std::int64_t last = INT64_MAX) const;

  /// Fills `noise`, which takes a pass over the gradients' norms.
  void find_noise();

  std::vector<PairedColumn> columns;
  Unpaired only_a, only_b;
  /// Keys that both have and that are not compared, each with the reason.
  std::map<std::string, std::string> ignored;
  /// Parameters whose gradient is rounding error in both runs, such as the bias of attention's keys.
  std::set<std::string> noise;

 private:
  struct CellPair {
    std::size_t a, b, label;
    bool is_noise = false;
  };

  [[nodiscard]] bool selects(const std::string& key, const std::string& tensor) const;
  [[nodiscard]] std::string reason_to_ignore(const ReportColumn& a, const ReportColumn& b) const;
  [[nodiscard]] std::vector<CellPair> pair_cells(const PairedColumn& column) const;
  void note_unpaired(const ReportColumn& a, const ReportColumn& b);

  const ReportReader* a_;
  const ReportReader* b_;
  DiffOptions options_;
};

}  // namespace spotter::cli

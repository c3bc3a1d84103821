#include <spotter/training/column.hpp>

#include "support/test.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

Axes labelled(const char* name) { return {std::make_shared<const Axis>(Axis{name, {"a", "b"}})}; }

}  // namespace

TEST_CASE("a key of statistics is split into its table, source, group and name") {
  const ColumnInfo column{"models/first/grad/l2", {2}, labelled("parameter")};
  CHECK(column.table() == "models");
  CHECK(column.source() == "models/first");
  CHECK(column.group() == TensorGroup::grad);
  CHECK(column.is(Statistic::l2));
  CHECK_FALSE(column.is(Statistic::l1));
  CHECK(column.sibling("min") == "models/first/grad/min");
  CHECK(column.labels() == Labels::parameters);
  CHECK(column.is_per_label());

  const ColumnInfo own{"scores/gradient/mine", {2}, labelled("class")};
  CHECK(own.source() == "scores/gradient");
  CHECK_FALSE(own.group());
  CHECK(own.labels() == Labels::other);
  CHECK(ColumnInfo{"activations/output/dead", {2}, labelled("layer")}.labels() == Labels::layers);
}

TEST_CASE("a column without axes is a number, an array or both") {
  const ColumnInfo total{"parameters/grad/total_l2", {}, {}};
  CHECK((total.is_number() && !total.is_array() && !total.is_per_label() && !total.group()));
  const ColumnInfo single{"main/x", {1}, {}};
  CHECK((single.is_number() && single.is_array()));
  const ColumnInfo image{"main/x", {4, 4}, {}};
  CHECK((!image.is_number() && image.is_array()));
}

TEST_CASE("a full key has a table") {
  CHECK(full_key("loss") == "main/loss");
  CHECK(full_key("/loss") == "main/loss");
  CHECK(full_key("validation/loss") == "validation/loss");
  CHECK_THROWS_WITH(full_key("a//b"), says("empty"));
}

#include <hdf5.h>
#include <hdf5_hl.h>

#include <spotter/nn/idx.hpp>
#include <spotter/nn/tabular.hpp>

#include "support/test.hpp"

using namespace spotter;
using namespace spotter::test;

namespace {

void write_inputs(const std::filesystem::path& path, const std::vector<hsize_t>& extents,
                  const std::vector<double>& values) {
  const hid_t file = H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  REQUIRE(H5LTmake_dataset_double(file, "x", static_cast<int>(extents.size()), extents.data(), values.data()) >= 0);
  REQUIRE(H5Lcreate_soft("loop", file, "loop", H5P_DEFAULT, H5P_DEFAULT) >= 0);
  REQUIRE(H5Fclose(file) >= 0);
}

}  // namespace

TEST_CASE("offsets keep what float32 would lose, and without them there is a notice") {
  const ScratchFolder folder;
  write_inputs(folder / "train.h5", {2, 2}, {0.5, 1'700'000'000, 1, 1'700'000'010});
  write_inputs(folder / "test.h5", {1, 2}, {2, 1'700'000'021});
  std::vector<std::string> notices;
  const NoticeHandler earlier = set_notice_handler([&](std::string_view text) { notices.emplace_back(text); });
  std::vector<double> offsets;
  CHECK(nn::read_hdf5(folder / "train.h5", {.t = "", .offsets = &offsets}).x().to_host() ==
        std::vector{0.5, -5.0, 1.0, 5.0});
  CHECK(offsets == std::vector<double>{0, 1'700'000'005});
  CHECK(nn::read_hdf5(folder / "test.h5", {.t = "", .offsets = &offsets}).x().to_host() == std::vector{2.0, 16.0});
  CHECK(nn::read_hdf5(folder / "train.h5", {.t = ""}).x().to_host() == std::vector{0.5, 1.7e9, 1.0, 1.7e9});
  offsets.pop_back();
  CHECK_THROWS_WITH(nn::read_hdf5(folder / "test.h5", {.t = "", .offsets = &offsets}), says("has 2 features"));
  set_notice_handler(earlier);
  REQUIRE(notices.size() == 1);
  CHECK_THAT(notices[0], says("column 1") && says("offsets"));
}

TEST_CASE("whatever is wrong with the path of a data set is a FileError") {
  const ScratchFolder folder;
  std::filesystem::create_symlink("loop", folder / "loop");
  for (const std::string& name : std::vector<std::string>{"loop", "loop/x", "missing", ".", std::string(5000, 'x')}) {
    CHECK_THROWS_AS(nn::read_hdf5(folder / name), FileError);
    CHECK_THROWS_AS(nn::read_idx(folder / name), FileError);
    CHECK_THROWS_AS(nn::read_mnist(folder / name, "train"), FileError);
  }
  write_inputs(folder / "deep.h5", std::vector<hsize_t>(9, 1), {1});
  CHECK_THROWS_AS(nn::read_hdf5(folder / "deep.h5", {.t = ""}), FileError);
  CHECK_THROWS_AS(nn::read_hdf5(folder / "deep.h5", {.x = "loop"}), FileError);
}

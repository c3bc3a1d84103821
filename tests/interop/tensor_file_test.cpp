#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <spotter/interop.hpp>

#include "support/test.hpp"

using namespace spotter;
using namespace spotter::test;
using namespace std::string_literals;

namespace {

/// The header is padded so that the data starts `misalignment` bytes after a multiple of 8.
void write_safetensors(const std::filesystem::path& path, std::string header, const std::string& data,
                       std::size_t misalignment = 0) {
  header.resize(header.size() / 8 * 8 + 8 + misalignment, ' ');
  const std::uint64_t length = header.size();
  std::ofstream{path}.write(reinterpret_cast<const char*>(&length), sizeof length) << header << data;
}

void write_npy(const std::filesystem::path& path, const std::string& header, const std::string& data) {
  std::ofstream{path} << "\x93NUMPY\1\0"s << static_cast<char>(header.size()) << '\0' << header << data;
}

std::int64_t resident_bytes() {
  std::int64_t all = 0;
  std::int64_t resident = 0;
  std::ifstream{"/proc/self/statm"} >> all >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

}  // namespace

TEST_CASE("a tensor file lists every tensor, and reads those of known types") {
  const ScratchFolder folder;
  write_safetensors(folder / "model",
                    R"({"h10":{"dtype":"I16","shape":[2,1],"data_offsets":[0,4]},)"
                    R"("h2":{"dtype":"BOOL","shape":[],"data_offsets":[4,5]},)"
                    R"("packed":{"dtype":"F4","shape":[2],"data_offsets":[5,6]}})",
                    "\7\0\xff\xff\1\x21"s, GENERATE(0, 1));
  TensorView outliving;
  {
    const TensorFile file{folder / "model"};
    const std::vector<StoredTensor>& all = file.tensors();
    REQUIRE(all.size() == 3);
    CHECK((all[0].name == "h2" && all[0].type_name == "bool" && all[0].dtype == DType::uint8));
    CHECK((all[1].name == "h10" && all[1].type_name == "int16" && all[1].shape == std::vector<std::int64_t>{2, 1}));
    CHECK((all[2].type_name == "F4" && !all[2].dtype));
    CHECK(file.read("h2").to_host<int>() == std::vector{1});
    CHECK_THROWS_WITH(file.read("packed"), says(R"(the dtype "F4" of "packed" is unknown)"));
    CHECK_THROWS_AS(file.read("h3"), ArgumentError);
    CHECK(file.read("h10", 1, 2).to_host<int>() == std::vector{-1});
    CHECK(file.read("h10", 2, 2).size() == 0);
    CHECK(file.read("packed", 0, all[2].stored_bytes).to_host<int>() == std::vector{0x21});
    CHECK_THROWS_WITH(file.read("h10", 1, 3), says("no elements [1, 3)"));
    outliving = file.read("h10");
    CHECK(file.read("h10").shape() == Shape{2, 1});
  }
  CHECK(outliving.to_host<int>() == std::vector{7, -1});
}

TEST_CASE("a .npy array has NumPy's elements in either order and byte order") {
  const ScratchFolder folder;
  const auto read = [&](const std::string& header, const std::string& data) {
    write_npy(folder / "x.npy", header, data);
    return TensorFile{folder / "x.npy"}.read("x").to_host<int>();
  };
  CHECK(read("{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3), }", "\1\2\3\4\5\6") ==
        std::vector{1, 2, 3, 4, 5, 6});
  CHECK(read("{'descr': '>u2', 'fortran_order': True, 'shape': (2, 3), }", "\0\1\0\4\0\2\0\5\0\3\1\0"s) ==
        std::vector{1, 2, 3, 4, 5, 256});
  CHECK(read("{'descr': '|u1', 'fortran_order': False, 'shape': (1, 1, 1, 1, 1, 1, 1, 1, 2), }", "\1\2") ==
        std::vector{1, 2});
  CHECK(read("{'descr': '|u1', 'fortran_order': True, 'shape': (0, 9999999999999, 9999999999999), }", "").empty());
}

TEST_CASE("only the tensors of a file that are in use take memory") {
  constexpr std::int64_t each = 16 << 20;
  constexpr int count = 8;
  const ScratchFolder folder;
  std::string header = R"({"__metadata__":{})";
  for (int index = 0; index < count; ++index) {
    header += ",\"" + std::to_string(index) + R"(":{"dtype":"F32","shape":[)" + std::to_string(each / 4) +
              "],\"data_offsets\":[" + std::to_string(index * each) + "," + std::to_string((index + 1) * each) + "]}";
  }
  write_safetensors(folder / "large", header + "}", "");
  std::filesystem::resize_file(folder / "large", std::filesystem::file_size(folder / "large") + count * each);

  const std::int64_t before = resident_bytes();
  const TensorFile file{folder / "large"};
  for (const StoredTensor& stored : file.tensors()) {
    const TensorView values = file.read(stored.name);
    for (std::int64_t index = 0; index < values.size(); index += 1024) {
      if (values.data<float>()[index] != 0) FAIL("A hole in a file is zeros.");
    }
    CHECK(resident_bytes() - before < 2 * each);
  }
}

TEST_CASE("whatever is wrong with a tensor file is a FileError") {
  const ScratchFolder folder;
  std::filesystem::create_symlink("loop", folder / "loop");
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  for (const std::string& name : {"missing"s, "loop"s, "pipe"s, "."s, std::string(5000, 'x')}) {
    CHECK_THROWS_AS(TensorFile{folder / name}, FileError);
  }
  write_npy(folder / "x.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }", "\1\2");
  const TensorFile file{folder / "x.npy"};
  std::filesystem::resize_file(folder / "x.npy", 0);
  CHECK_THROWS_WITH(file.read("x"), says("cut short since it was opened"));
}

#include <fcntl.h>
#include <unistd.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <thread>

#include "support/held_stream.hpp"

using namespace spotter;
using test::says;

namespace {

Tensor counting(const Shape& shape, const Stream& stream) {
  std::vector<float> values(shape.elements());
  std::iota(values.begin(), values.end(), 0.0F);
  return Tensor::from(values, shape, stream);
}

TensorView transposed(const Tensor& matrix) {
  const Shape& shape = matrix.shape();
  return {matrix.data(), matrix.dtype(), {shape[1], shape[0]}, matrix.stream(), {.strides = Shape{1, shape[1]}}};
}

template <class Bits>
std::vector<double> decoded(const std::vector<Bits>& bits, DType dtype) {
  return TensorView{bits.data(), dtype, {std::ssize(bits)}}.to(test::device()).to_host();
}

}  // namespace

TEST_CASE("Devices are parsed by name") {
  CHECK(Device::parse("cpu").name() == "cpu");
  for (const char* text : {"", "gpu", "cuda:", "cuda:1x", "cuda:-1", "cuda:99999999999"}) {
    CHECK_THROWS_AS(Device::parse(text), ArgumentError);
  }
  CHECK_THROWS_WITH(Device::cuda(4096), says("cuda:4096 is not usable: "));
}

TEST_CASE("The automatic device says why it is the CPU", "[device]") {
  const Device device = Device::automatic();
  CHECK(device.fallback_reason().empty() != device.is_cpu());
  CHECK_THAT(device.description(), says(device.name() + " ("));
  if (device.is_cpu()) CHECK_THROWS_WITH(Device::cuda(), says(device.fallback_reason()));
  CHECK(Device::cpu().fallback_reason().empty());
}

TEST_CASE("Impossible shapes and views are refused") {
  const std::vector<float> values(8);
  CHECK_THROWS_WITH(Tensor::empty({2, -1}), says("negative"));
  CHECK_THROWS_WITH(Tensor::empty({1LL << 40, 1LL << 40}), says("more than"));
  CHECK_THROWS_WITH(Tensor::empty({0, 1LL << 40, 1LL << 40}), says("more than"));
  CHECK_THROWS_WITH((Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), says("limit is 8"));
  CHECK_THROWS_WITH((TensorView{nullptr, DType::float32, {1}}), says("null"));
  CHECK_THROWS_WITH((TensorView{reinterpret_cast<const char*>(values.data()) + 1, DType::float32, {1}}),
                    says("4 bytes"));
  CHECK_THROWS_WITH((TensorView{values.data(), DType::float32, {2, 4}, {}, {.strides = Shape{1}}}), says("stride"));
  CHECK_THROWS_WITH(TensorView{values}.reshape({3, 3}), says("needs 9"));
  CHECK_THROWS_WITH(TensorView{values}.rows(4, 9), says("no rows"));
  CHECK_THROWS_WITH(TensorView{values}.data<double>(), says("not float64"));
  CHECK_THROWS_WITH(Tensor::zeros({2}).copy_from(Tensor::zeros({3})), says("float32 [2] and float32 [3]"));
}

TEST_CASE("Views of any layout are copied in row-major order", "[device]") {
  const Tensor matrix = counting({2, 3}, test::device());
  const std::vector<double> columns{0, 3, 1, 4, 2, 5};
  CHECK(transposed(matrix).to_host() == columns);
  CHECK(Value{transposed(matrix)}.to_host() == columns);
  CHECK(transposed(matrix).rows(1, 3).clone().to_host<int>() == std::vector{1, 4, 2, 5});
  CHECK(!transposed(matrix).is_contiguous());

  const TensorView reversed{
      matrix.data<float>() + 5, DType::float32, {2, 3}, test::device(), {.strides = Shape{0, -2}}};
  CHECK(reversed.to_host<float>() == std::vector<float>{5, 3, 1, 5, 3, 1});

  transposed(matrix).copy_from(counting({3, 2}, Device::cpu()));
  CHECK(matrix.to_host<int>() == std::vector{0, 2, 4, 1, 3, 5});
}

TEST_CASE("A copy may overlap its source", "[device]") {
  const Tensor line = counting({4}, test::device());
  line.rows(1, 4).copy_from(line.rows(0, 3));
  CHECK(line.to_host<int>() == std::vector{0, 0, 1, 2});
  line.rows(0, 3).copy_from({line.data<float>() + 3, DType::float32, {3}, test::device(), {.strides = Shape{-1}}});
  CHECK(line.to_host<int>() == std::vector{2, 1, 0, 2});
  const Tensor matrix = counting({2, 2}, test::device());
  matrix.copy_from(transposed(matrix));
  CHECK(matrix.to_host<int>() == std::vector{0, 2, 1, 3});
}

TEST_CASE("Empty tensors are legal", "[device]") {
  const Tensor empty = Tensor::zeros({3, 0}, DType::int16, test::device());
  CHECK(empty.clone().rows(1, 2).to(Device::cpu()).to_host().empty());
  CHECK(difference(empty, empty).shape() == Shape{3, 0});
  CHECK(Value{empty}.to_host().empty());
}

TEST_CASE("Narrow floats are decoded exactly", "[device]") {
  constexpr double inf = std::numeric_limits<double>::infinity();
  using Halves = std::vector<std::uint16_t>;
  using Bytes = std::vector<std::uint8_t>;
  CHECK(decoded(Halves{1, 0x3c00, 0xfbff, 0x7c00}, DType::float16) == std::vector<double>{0x1p-24, 1, -65504, inf});
  CHECK(decoded(Halves{1, 0xbfc0, 0xff80}, DType::bfloat16) == std::vector<double>{0x1p-133, -1.5, -inf});
  CHECK(decoded(Bytes{1, 0x38, 0x78, 0xfe}, DType::float8_e4m3) == std::vector<double>{0x1p-9, 1, 256, -448});
  CHECK(decoded(Bytes{1, 0x7b, 0xfc}, DType::float8_e5m2) == std::vector<double>{0x1p-16, 57344, -inf});
  CHECK(std::isnan(decoded(Bytes{0xff}, DType::float8_e4m3)[0]));
  CHECK(std::isnan(decoded(Halves{0x7c01}, DType::float16)[0]));
}

TEST_CASE("Integers are never changed on the way to the host", "[device]") {
  constexpr std::int64_t large = (1LL << 62) + 1;
  const Tensor tensor = Tensor::from(std::vector{large}, {}, test::device());
  CHECK(tensor.to_host<std::uint64_t>()[0] == large);
  CHECK_THROWS_WITH(tensor.to_host<int>(), says("int32 cannot hold"));
  CHECK_THROWS_AS(Tensor::from(std::vector{0.5}, {1}).to_host<int>(), ArgumentError);
  CHECK(difference(tensor, Tensor::from(std::vector{large + 3}, {}, test::device())).to_host()[0] == -3);
}

TEST_CASE("A difference follows each operand's layout", "[device]") {
  const Tensor matrix = counting({2, 2}, test::device());
  CHECK(difference(matrix, transposed(matrix)).to_host() == std::vector<double>{0, -1, 1, 0});
  const auto bytes = [](std::uint8_t value) { return Tensor::from(std::vector{value}, {1}, test::device()); };
  CHECK(difference(bytes(1), bytes(255)).to_host()[0] == -254);
}

TEST_CASE("Every NaN of a difference has the same bits", "[device]") {
  constexpr float inf = std::numeric_limits<float>::infinity();
  const Tensor a = Tensor::from<float>({inf, -std::nanf("7")}, {2}, test::device());
  const Tensor found = difference(a, a).to(Device::cpu());
  const auto* const bits = static_cast<const std::uint32_t*>(found.data());
  CHECK(std::vector(bits, bits + 2) == std::vector{0x7fc00000U, 0x7fc00000U});
}

TEST_CASE("A value keeps what the tensor held when it was made", "[device]") {
  const Stream stream = Stream::create(test::device());
  const Tensor tensor = counting({3}, stream);
  const Value before{tensor};
  const Tensor moved = tensor.clone().to(Stream::create(test::device()));
  tensor.copy_from(Tensor::zeros({3}));
  const Tensor reusing_the_clone = Tensor::zeros({3}, DType::float32, stream);
  CHECK(Value{tensor}.to_host() == std::vector<double>{0, 0, 0});
  CHECK(before.element(2).item() == 2);
  CHECK(before.ready());
  CHECK(moved.to_host() == std::vector<double>{0, 1, 2});
  CHECK_THROWS_WITH(before.item(), says("shape [3]"));
}

TEST_CASE("A formula runs once for all threads", "[device]") {
  int calls = 0;
  const Value sum = Value::derive({counting({2}, test::device()), 4.0}, {}, DType::float64, [&](auto in, auto out) {
    ++calls;
    out[0] = in[0][1] + in[1][0];
  });
  std::thread other{[&] { sum.wait(); }};
  const double result = sum.item();
  other.join();
  CHECK(result == 5);
  CHECK(calls == 1);

  const Value failing =
      Value::derive({}, {}, DType::float64, [&](auto, auto) { throw Error{std::to_string(++calls)}; });
  CHECK_THROWS_WITH(failing.wait(), "2");
  CHECK_THROWS_WITH(failing.wait(), "2");
}

TEST_CASE("A chain of 200,000 derived values can be read, or dropped unread", "[device]") {
  constexpr int length = 200'000;
  const auto chain = [](Value last) {
    // Each names its source twice, so that a walk which forgets where it has been never ends.
    for (int link = 0; link < length; ++link)
      last = Value::derive({last, last}, {}, DType::float64, [](auto in, auto out) { out[0] = in[1][0] + 1; });
    return last;
  };
  const Value sum = chain(Tensor::from<float>({5}, {}, test::device()));
  Stream{test::device()}.synchronize();
  CHECK(sum.ready());
  CHECK(sum.item() == length + 5);
  CHECK_THROWS_WITH(chain(Value::derive({}, {}, DType::float64, [](auto, auto) { throw Error{"first"}; })).item(),
                    "first");
  CHECK(chain(0.0).size() == 1);

  Value captured;
  for (int link = 0; link < length; ++link) captured = Value::derive({}, {}, DType::float64, [captured](auto, auto) {});
}

TEST_CASE("Notices go to the handler, and to standard error without one or if it throws") {
  const test::ScratchFolder folder;
  const int standard_error = dup(STDERR_FILENO);
  const int file = creat((folder / "errors").c_str(), 0600);
  dup2(file, STDERR_FILENO);
  std::vector<std::string> heard;
  notice("plain");
  const bool had_none = !set_notice_handler([&](std::string_view message) { heard.emplace_back(message); });
  notice("redirected");
  const NoticeHandler first = set_notice_handler([](std::string_view) { throw Error{"warnings are errors"}; });
  notice("100% thrown");
  set_notice_handler({});
  notice("plain again");
  first("kept");
  dup2(standard_error, STDERR_FILENO);
  close(standard_error);
  close(file);

  CHECK(had_none);
  CHECK(heard == std::vector<std::string>{"redirected", "kept"});
  CHECK(test::read_file(folder / "errors") == "spotter: plain\nspotter: 100% thrown\nspotter: plain again\n");
}

TEST_CASE("Axes must fit the value") {
  const Value value{counting({2}, Device::cpu())};
  const auto axis = std::make_shared<const Axis>(Axis{"layer", {"a", "b"}});
  CHECK(value.with_axes({axis}).axes()[0] == axis);
  CHECK_THROWS_AS(value.with_axes({}), ArgumentError);
  CHECK_THROWS_WITH(Value{counting({3}, Device::cpu())}.with_axes({axis}), says("needs 3 labels"));
}

TEST_CASE("Mixed devices are named", "[cuda]") {
  CHECK_THROWS_WITH(difference(Tensor::zeros({1}), counting({1}, test::device())),
                    says("a is on cpu but b is on cuda:0"));
}

TEST_CASE("A GPU stays usable after its memory ran out", "[cuda]") {
  CHECK_THROWS_AS(Tensor::empty({1LL << 44}, DType::uint8, test::device()), OutOfMemoryError);
  CHECK_THROWS_WITH(Tensor::empty({1LL << 44}, DType::uint8, test::device()), says("cuda:0 is out of memory"));
  CHECK(counting({2'500'000}, test::device()).rows(2'499'999, 2'500'000).to_host()[0] == 2'499'999);
}

TEST_CASE("Warm tensors and values neither allocate nor wait", "[cuda]") {
  const auto step = [] { return Value{counting({100}, test::device()).clone()}; };
  step().wait();
  const auto allocations = test::cuda_counter("malloc_calls");
  const auto pool_allocations = test::cuda_counter("malloc_async_calls");
  const auto waits = test::cuda_counter("host_syncs");
  const std::size_t free = test::free_gpu_bytes();
  test::HeldStream held;
  Value last;
  for (int i = 0; i < 20; ++i) last = step();
  CHECK(held.release());
  CHECK(test::free_gpu_bytes() == free);
  CHECK(test::cuda_counter("malloc_calls") == allocations);
  CHECK(test::cuda_counter("malloc_async_calls") == pool_allocations);
  CHECK(test::cuda_counter("host_syncs") == waits);
  CHECK(last.element(99).item() == 99);
}

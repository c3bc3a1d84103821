#include <spotter/interop.hpp>
#include <spotter/interop/dlpack.hpp>

#include "support/runs.hpp"

using namespace spotter;
using namespace spotter::test;

TEST_CASE("slices of a flat buffer are views of it", "[device]") {
  const Tensor data = floats({0, 1, 2, 3, 4, 5, 6, 7, 8, 9});
  const Tensor grad = Tensor::from<double>({10, 11, 12, 13, 14, 15, 16, 17, 18, 19}, {2, 5}, device());
  const std::vector<Parameter> all =
      slice_parameters(data, grad, {{"W", {2, 3}}, {"none", {0}}, {"b", {}}, {"padded", {2}, 8}});
  CHECK(all[0].data.data() == data.data());
  CHECK(all[0].data.shape() == Shape{2, 3});
  CHECK(all[1].data.size() == 0);
  CHECK(all[2].data.to_host() == Numbers{6});
  CHECK(all[3].grad.value_or(TensorView{}).to_host() == Numbers{18, 19});
  CHECK_FALSE(slice_parameters(data, std::nullopt, {{"W", {10}}})[0].grad);

  CHECK_THROWS_WITH(slice_parameters(data, grad, {{"W", {6}}, {"b", {5}}}),
                    says(R"("b" needs 5 elements from 6 on, but the buffer of data has 10)"));
  CHECK_THROWS_WITH(slice_parameters(data, grad.rows(0, 1), {{"W", {6}}}), says("the buffer of gradients has 5"));
  CHECK_THROWS_AS(slice_parameters(data, grad, {{"W", {1}, -1}}), ArgumentError);
}

namespace {

/// What another library would hand over: the transpose of {1, 2, 3, 4, 5, 6}, behind one element.
struct Producer {
  Producer() {
    managed.dl_tensor.data = memory.data();
    managed.dl_tensor.device = {device().is_cpu() ? kDLCPU : kDLCUDA, 0};
    managed.dl_tensor.ndim = 2;
    managed.dl_tensor.dtype = {kDLFloat, 32, 1};
    managed.dl_tensor.shape = shape.data();
    managed.dl_tensor.strides = strides.data();
    managed.dl_tensor.byte_offset = sizeof(float);
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensor* self) { ++static_cast<Producer*>(self->manager_ctx)->deletions; };
  }

  Tensor memory = floats({0, 1, 2, 3, 4, 5, 6});
  std::array<std::int64_t, 2> shape{3, 2};
  std::array<std::int64_t, 2> strides{1, 3};
  DLManagedTensor managed{};
  int deletions = 0;
};

}  // namespace

TEST_CASE("a DLPack tensor is read in place, and freed once by its last view", "[device]") {
  Producer producer;
  CHECK(from_dlpack(producer.managed.dl_tensor).to_host() == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(producer.deletions == 0);

  TensorView row = from_dlpack(&producer.managed).rows(1, 2);
  CHECK(row.data() == producer.memory.data<float>() + 2);
  CHECK(producer.deletions == 0);
  const Value pending = row;
  row = {};
  CHECK(producer.deletions == 1);
  CHECK(pending.ready());
  CHECK(pending.to_host() == Numbers{2, 5});

  producer.managed.dl_tensor.strides = nullptr;
  producer.managed.deleter = nullptr;
  CHECK(from_dlpack(&producer.managed).to_host() == Numbers{1, 2, 3, 4, 5, 6});
}

TEST_CASE("a DLPack tensor that is refused is still freed") {
  Producer producer;
  DLTensor& tensor = producer.managed.dl_tensor;
  const auto [spoil, message] = GENERATE(table<void (*)(DLTensor&), const char*>({
      {[](DLTensor& spoilt) { spoilt.dtype.lanes = 4; }, "4 lanes"},
      {[](DLTensor& spoilt) { spoilt.dtype.bits = 4; }, "4 bits"},
      {[](DLTensor& spoilt) { spoilt.device.device_type = kDLOpenCL; }, "neither the CPU nor CUDA"},
      {[](DLTensor& spoilt) { spoilt.ndim = -1; }, "no shape"},
      {[](DLTensor& spoilt) { spoilt.data = nullptr; }, "is null"},
  }));
  spoil(tensor);
  CHECK_THROWS_WITH(from_dlpack(&producer.managed), says(message));
  CHECK(producer.deletions == 1);
}

TEST_CASE("an exported tensor lives until its deleter is called", "[device]") {
  auto memory = std::make_shared<Tensor>(floats({1, 2, 3, 4, 5, 6}));
  const std::weak_ptr<Tensor> alive = memory;
  DLManagedTensor* const managed = to_dlpack({memory->data(), DType::float32, {3, 2}, device(), {Shape{1, 3}, memory}});
  const DLTensor& tensor = managed->dl_tensor;
  CHECK(tensor.data == memory->data());
  memory.reset();
  CHECK(tensor.device.device_type == (device().is_cpu() ? kDLCPU : kDLCUDA));
  CHECK((tensor.dtype.code == kDLFloat && tensor.dtype.bits == 32 && tensor.dtype.lanes == 1));
  CHECK((tensor.ndim == 2 && tensor.shape[0] == 3 && tensor.shape[1] == 2 && tensor.strides[1] == 3));
  CHECK_FALSE(alive.expired());
  managed->deleter(managed);
  CHECK(alive.expired());
}

TEST_CASE("every dtype comes back from DLPack", "[device]") {
  for (int number = 0; number <= static_cast<int>(DType::uint64); ++number) {
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{2, 3}}) {
      const Tensor sent = Tensor::zeros(shape, static_cast<DType>(number), device());
      std::vector<TensorView> received{from_dlpack(to_dlpack(sent))};
#if DLPACK_MAJOR_VERSION >= 1
      received.push_back(from_dlpack(to_dlpack<DLManagedTensorVersioned>(sent)));
#endif
      for (const TensorView& view : received) {
        CHECK((view.dtype() == sent.dtype() && view.shape() == shape && view.data() == sent.data()));
        CHECK(view.device() == device());
      }
    }
  }
}

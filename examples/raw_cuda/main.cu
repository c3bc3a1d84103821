// A trainer with its own kernels, its own stream and one flat buffer of parameters. It fits a linear map, and Spotter
// watches the buffer in place.

#include <iostream>
#include <random>
#include <spotter/extensions.hpp>
#include <spotter/interop.hpp>
#include <spotter/reporters.hpp>
#include <spotter/training.hpp>

#include "common/command_line.hpp"

using namespace spotter;

namespace {

constexpr int examples = 64;
constexpr int inputs = 16;
constexpr int outputs = 4;
/// W, and then b.
constexpr int parameter_count = outputs * inputs + outputs;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
}

/// A block for each example and a thread for each output.
__global__ void forward(float* errors, const float* parameters, const float* x, const float* y) {
  float sum = parameters[outputs * inputs + threadIdx.x];
  for (int i = 0; i < inputs; ++i) sum += parameters[threadIdx.x * inputs + i] * x[blockIdx.x * inputs + i];
  errors[blockIdx.x * outputs + threadIdx.x] = sum - y[blockIdx.x * outputs + threadIdx.x];
}

/// A thread for each parameter. The loss is half the mean over the examples of the squared error.
__global__ void backward(float* gradients, float* loss, const float* errors, const float* x) {
  const bool is_bias = threadIdx.x >= outputs * inputs;
  const int output = is_bias ? threadIdx.x - outputs * inputs : threadIdx.x / inputs;
  float sum = 0;
  for (int n = 0; n < examples; ++n)
    sum += errors[n * outputs + output] * (is_bias ? 1 : x[n * inputs + threadIdx.x % inputs]);
  gradients[threadIdx.x] = sum / examples;
  if (threadIdx.x > 0) return;
  float squares = 0;
  for (int i = 0; i < examples * outputs; ++i) squares += errors[i] * errors[i];
  *loss = squares / (2 * examples);
}

__global__ void descend(float* parameters, const float* gradients, float lr) {
  parameters[threadIdx.x] -= lr * gradients[threadIdx.x];
}

std::shared_ptr<float> upload(const std::vector<float>& values, cudaStream_t stream) {
  float* memory = nullptr;
  check(cudaMalloc(&memory, values.size() * sizeof(float)));
  check(cudaMemcpyAsync(memory, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice, stream));
  return {memory, cudaFree};
}

void train(const CommonFlags& flags) {
  const Device device = flags.device == "auto" ? Device::cuda() : Device::parse(flags.device);
  if (device.is_cpu()) throw ArgumentError{"This example's kernels need a GPU. Give --device cuda."};
  check(cudaSetDevice(device.index()));
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const std::shared_ptr<CUstream_st> owned_stream{stream, cudaStreamDestroy};

  std::mt19937_64 random{flags.seed};
  std::vector<float> host_x(examples * inputs);
  std::vector<float> host_y(examples * outputs);
  for (float& value : host_x) value = std::normal_distribution<float>{}(random);
  for (int i = 0; i < examples * outputs; ++i) host_y[i] = 2 * host_x[i / outputs * inputs + i % outputs] + 1;
  const auto x = upload(host_x, stream);
  const auto y = upload(host_y, stream);
  const auto errors = upload(host_y, stream);
  const auto parameters = upload(std::vector<float>(parameter_count), stream);
  const auto gradients = upload(std::vector<float>(parameter_count), stream);
  const auto loss = upload({0}, stream);

  // A view says where memory is and which stream orders it. Spotter queues its work on that stream.
  const Stream queue = Stream::wrap(device, stream);
  ExtensionManager manager{slice_parameters({parameters.get(), DType::float32, {parameter_count}, queue},
                                            TensorView{gradients.get(), DType::float32, {parameter_count}, queue},
                                            {{"W", {outputs, inputs}}, {"b", {outputs}}}),
                           {.length = iterations(flags.iterations.value_or(100))}};
  const std::filesystem::path report = flags.output_folder() / "report.h5";
  manager.extend(ParameterStatistics{{.before_update = true}});
  manager.extend(Hdf5Reporter{report, {.overwrite = flags.overwrite}});
  manager.extend(PrintReport{{"main/loss", "parameters/grad/total_l2"}, {.window = iterations(20)}});

  while (manager.running()) {
    manager.step([&](Context& context) {
      forward<<<examples, outputs, 0, stream>>>(errors.get(), parameters.get(), x.get(), y.get());
      backward<<<1, parameter_count, 0, stream>>>(gradients.get(), loss.get(), errors.get(), x.get());
      // The copy is queued behind the kernel, so the next step may overwrite the loss.
      context.report("loss", TensorView{loss.get(), DType::float32, {}, queue});
      if (context.before_update()) descend<<<1, parameter_count, 0, stream>>>(parameters.get(), gradients.get(), 0.3F);
      check(cudaGetLastError());
    });
  }
  manager.finish();
  queue.synchronize();
  std::cout << "The report is " << report.string() << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  CommonFlags flags;
  return CommandLine{"Watches a trainer that has its own CUDA kernels, stream and buffers.", flags}.run(
      argc, argv, [&] { train(flags); });
}

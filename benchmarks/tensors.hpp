#pragma once

// The tensors that the CPU benchmarks measure. This also compiles against release 0.1, which has no reader of files.

#include <cmath>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <spotter/nn/random.hpp>
#include <spotter/runtime.hpp>
#include <string>
#include <vector>

using Tensors = std::vector<spotter::TensorView>;

/// Each tensor of a file from real_tensors.py, as one dimension unless it is to be `shaped`.
inline Tensors read_real_tensors(const std::string& path, bool shaped = false) {
  using enum spotter::DType;
  const std::map<std::string, spotter::DType> dtypes = {{"F32", float32},         {"BF16", bfloat16},
                                                        {"F16", float16},         {"F8_E4M3", float8_e4m3},
                                                        {"F8_E5M2", float8_e5m2}, {"I8", int8}};
  std::ifstream file{path, std::ios::binary};
  if (!file) throw std::runtime_error{"Cannot open " + path + ". benchmarks/real_tensors.py writes it."};
  std::int64_t header_bytes = 0;
  file.read(reinterpret_cast<char*>(&header_bytes), sizeof header_bytes);
  std::string header(header_bytes, ' ');
  file.read(header.data(), header_bytes);
  Tensors tensors;
  for (const auto& entry : nlohmann::json::parse(header)) {
    const spotter::DType dtype = dtypes.at(entry["dtype"]);
    const auto [begin, end] = entry["data_offsets"].get<std::pair<std::int64_t, std::int64_t>>();
    tensors.push_back(spotter::Tensor::empty({(end - begin) / static_cast<std::int64_t>(size_of(dtype))}, dtype));
    file.seekg(8 + header_bytes + begin).read(static_cast<char*>(tensors.back().data()), end - begin);
    if (shaped)
      tensors.back() = tensors.back().reshape(spotter::Shape{entry["shape"].get<std::vector<std::int64_t>>()});
  }
  return tensors;
}

/// Ten million float32 values of a distribution that is hard for some method of selection.
inline Tensors draw_hard_tensor(const std::string& distribution) {
  const std::map<std::string, float (*)(float normal, float uniform, std::int64_t index)> formulas = {
      {"normal", [](float x, float, std::int64_t) { return x; }},
      {"heavy tails", [](float x, float u, std::int64_t) { return x / (u + 1e-7F); }},
      {"50% zeros", [](float x, float u, std::int64_t) { return u < 0.5F ? 0 : x; }},
      {"95% zeros", [](float x, float u, std::int64_t) { return u < 0.95F ? 0 : x; }},
      {"constant", [](float, float, std::int64_t) { return 0.1F; }},
      {"few values", [](float x, float, std::int64_t) { return std::round(x); }},
      {"sorted", [](float, float, std::int64_t i) { return static_cast<float>(i); }},
      {"periodic", [](float, float, std::int64_t i) { return static_cast<float>(i % 1024); }},
      {"bimodal", [](float x, float u, std::int64_t) { return (u < 0.5F ? -5.0F : 5.0F) + x / 100; }},
      {"some NaN", [](float x, float u, std::int64_t) { return u < 0.001F ? NAN : x; }},
  };
  constexpr std::int64_t size = 10'000'000;
  const auto formula = formulas.at(distribution);
  const spotter::Tensor tensor = spotter::nn::Random{1}.normal({size});
  const spotter::Tensor uniform = spotter::nn::Random{2}.uniform({size});
  auto* const values = tensor.data<float>();
  for (std::int64_t i = 0; i < size; ++i) values[i] = formula(values[i], uniform.data<float>()[i], i);
  return {tensor};
}

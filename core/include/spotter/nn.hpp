#pragma once

#include <spotter/nn/activations.hpp>
#include <spotter/nn/blas.hpp>
#include <spotter/nn/classifier.hpp>
#include <spotter/nn/dataset.hpp>
#include <spotter/nn/idx.hpp>
#include <spotter/nn/inference.hpp>
#include <spotter/nn/layer.hpp>
#include <spotter/nn/layers.hpp>
#include <spotter/nn/loss.hpp>
#include <spotter/nn/optimizer.hpp>
#include <spotter/nn/random.hpp>
#include <spotter/nn/sequential.hpp>
#include <spotter/nn/tabular.hpp>
#include <spotter/nn/updater.hpp>
#include <spotter/nn/weight.hpp>

namespace spotter::detail::nn {
/// A GPU is of use to a program that includes this header only with cuBLAS. Other programs never load that.
inline const bool cublas_is_required = require_cublas();
}  // namespace spotter::detail::nn

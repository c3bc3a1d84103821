#pragma once

#include <spotter/runtime/allocator.hpp>
#include <spotter/runtime/communicator.hpp>
#include <spotter/runtime/device.hpp>
#include <spotter/runtime/dtype.hpp>
#include <spotter/runtime/error.hpp>
#include <spotter/runtime/hdf5_mutex.hpp>
#include <spotter/runtime/notice.hpp>
#include <spotter/runtime/shape.hpp>
#include <spotter/runtime/stopwatch.hpp>
#include <spotter/runtime/stream.hpp>
#include <spotter/runtime/tensor.hpp>
#include <spotter/runtime/value.hpp>
#include <spotter/runtime/version.hpp>

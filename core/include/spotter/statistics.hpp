#pragma once

#include <spotter/runtime.hpp>
#include <spotter/statistics/engine.hpp>
#include <spotter/statistics/options.hpp>
#include <spotter/statistics/precision.hpp>
#include <spotter/statistics/results.hpp>

#pragma once

#include <spotter/extensions/activation_statistics.hpp>
#include <spotter/extensions/diagnosis.hpp>
#include <spotter/extensions/dump_graph.hpp>
#include <spotter/extensions/evaluator.hpp>
#include <spotter/extensions/fail_on_non_number.hpp>
#include <spotter/extensions/health_check.hpp>
#include <spotter/extensions/micro_average.hpp>
#include <spotter/extensions/observe_value.hpp>
#include <spotter/extensions/parameter_statistics.hpp>
#include <spotter/extensions/replica_check.hpp>
#include <spotter/extensions/schedule.hpp>
#include <spotter/extensions/skip_non_finite.hpp>
#include <spotter/extensions/skip_spikes.hpp>
#include <spotter/extensions/snapshot.hpp>
#include <spotter/extensions/snapshot_file.hpp>
#include <spotter/extensions/stop_on_signal.hpp>

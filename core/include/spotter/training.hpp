#pragma once

#include <spotter/statistics.hpp>
#include <spotter/training/context.hpp>
#include <spotter/training/evaluation.hpp>
#include <spotter/training/extension.hpp>
#include <spotter/training/finding.hpp>
#include <spotter/training/manager.hpp>
#include <spotter/training/model.hpp>
#include <spotter/training/observation.hpp>
#include <spotter/training/progress.hpp>
#include <spotter/training/reporter.hpp>
#include <spotter/training/serializer.hpp>
#include <spotter/training/summary.hpp>
#include <spotter/training/tap.hpp>
#include <spotter/training/trainer.hpp>
#include <spotter/training/trigger.hpp>
#include <spotter/training/triggers.hpp>

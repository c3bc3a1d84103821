#pragma once

#include <spotter/reporters/flight_recorder.hpp>
#include <spotter/reporters/hdf5_reporter.hpp>
#include <spotter/reporters/images.hpp>
#include <spotter/reporters/log_report.hpp>
#include <spotter/reporters/plot.hpp>
#include <spotter/reporters/plot_report.hpp>
#include <spotter/reporters/print_report.hpp>
#include <spotter/reporters/progress_bar.hpp>
#include <spotter/reporters/report_reader.hpp>
#include <spotter/reporters/statistics_plot.hpp>
#include <spotter/reporters/tensorboard_reporter.hpp>

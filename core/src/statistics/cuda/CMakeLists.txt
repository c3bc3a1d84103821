target_sources(spotter_statistics_cuda PRIVATE
  backend.cpp bins.cu census.cu gather.cu merge.cu sample.cu scan.cu select.cu)

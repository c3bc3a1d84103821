target_sources(spotter_statistics_cuda PRIVATE channels.cu)
target_sources(spotter_statistics_cuda PRIVATE backend.cpp bins.cu patterns.cu refine.cu scan.cu tensors.cu)

# Every rank runs every case, so a CTest test is a whole job.
if(NOT MPI_C_FOUND)
  message(STATUS "Spotter tests of several ranks: skipped, as there is no MPI")
  return()
endif()

add_executable(test_distributed communicator_test.cpp shards_test.cpp training_test.cpp)
target_link_libraries(test_distributed PRIVATE spotter::distributed MPI::MPI_C test_reference)
target_compile_definitions(test_distributed PRIVATE OMPI_SKIP_MPICXX)
add_executable(failing_rank failing_rank.cpp)
target_link_libraries(failing_rank PRIVATE spotter::distributed MPI::MPI_C)
target_compile_definitions(failing_rank PRIVATE OMPI_SKIP_MPICXX)
add_executable(ending_rank ending_rank.cpp)
target_link_libraries(ending_rank PRIVATE spotter::distributed MPI::MPI_C)
target_compile_definitions(ending_rank PRIVATE OMPI_SKIP_MPICXX)

# Further arguments go to env(1).
function(add_job name ranks selection)
  add_test(NAME ${name} COMMAND env ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/launch ${ranks} $<TARGET_FILE:test_distributed>
           --order decl --abort ${selection})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 PROCESSORS ${ranks} TIMEOUT 600)
endfunction()

foreach(ranks 1 2 3 4)
  add_job("distributed/ranks: ${ranks}" ${ranks} "~[cuda]")
endforeach()

if(TARGET spotter_nccl)
  # These jobs get a stand-in for NCCL, and a simulator is asked for a GPU for each rank.
  add_library(mock_nccl SHARED mock_nccl.cpp)
  target_include_directories(mock_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(mock_nccl PRIVATE CUDA::cudart MPI::MPI_C)
  target_compile_definitions(mock_nccl PRIVATE OMPI_SKIP_MPICXX)
  set_target_properties(mock_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2 CXX_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/mock)
  add_dependencies(test_distributed mock_nccl spotter_cuda)
  set(mock SPOTTER_TEST_LIBRARIES=$<TARGET_FILE_DIR:mock_nccl>)
  foreach(ranks 1 2 4)
    add_job("cuda/distributed/ranks: ${ranks}" ${ranks} --cuda ${mock} CUDASIM_DEVICES=${ranks})
  endforeach()
  add_job("cuda/distributed/ranks: 3, and NCCL refuses" 3 "--cuda;~[nccl]" ${mock} CUDASIM_DEVICES=3 MOCK_NCCL_REFUSES=1)
  add_job("cuda/distributed/ranks: 3, on two GPUs" 3 "--cuda;[collectives]" ${mock} CUDASIM_DEVICES=2)
endif()

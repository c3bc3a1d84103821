// ending_rank DEVICE ENDING: a job that sums a tensor twice, and ends in one of several ways.

#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <spotter/interop/mpi.hpp>

using namespace spotter;

namespace {

/// A worker that tries a collective call, drops the communicator, and exits as if it had failed.
void fork_a_worker(std::shared_ptr<Communicator>& ranks) {
  if (fork() == 0) {
    alarm(60);
    try {
      ranks->broadcast(Tensor::zeros({1}));
    } catch (const Error& error) {
      ranks->abandon(error.what());
      ranks->leave();
      ranks.reset();
      std::exit(3);
    }
    std::exit(0);
  }
  int status = 0;
  if (wait(&status) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) != 3)
    throw Error{"The worker did not exit with 3."};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const std::string_view ending = argv[2];
  std::shared_ptr<Communicator> ranks = distributed::world();
  if (ending != "world") ranks = distributed::from_mpi(MPI_COMM_WORLD);
  const Tensor sum = Tensor::from<float>({1}, {1}, distributed::local_device(*ranks, argv[1]));
  ranks->all_reduce(sum, Reduction::sum);
  if (ending == "fork") fork_a_worker(ranks);
  if (ending == "fail" && ranks->rank() == 1) ranks->abandon("the planted fault");
  ranks->all_reduce(sum, Reduction::sum);
  std::cout << "sum " + std::to_string(sum.to_host<int>()[0]) + "\n" << std::flush;
} catch (const Error& error) {
  std::cerr << std::string{error.what()} + "\n";
  return 1;
}

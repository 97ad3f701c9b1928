// Drives the production rendezvous store with simulated ranks, and prints seconds as JSON.
//
//     many_ranks RANKS

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "base/fd.h"
#include "base/format.h"
#include "launcher/job/arrival_routes.h"
#include "rendezvous_server/client.h"
#include "rendezvous_server/http_front.h"
#include "rendezvous_server/store.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/diagnosis/flight_record.h"
#include "runtime/ops/request.h"

namespace hvdrun {
namespace {

using namespace runtime;

template <typename Work>
double seconds_for(int repeats, Work work) {
  const TimePoint start = Clock::now();
  for (int i = 0; i < repeats; ++i) work();
  return to_seconds(Clock::now() - start) / repeats;
}

/// Every rank but 0, in a process of their own, which has its own limit on descriptors.
int follow(int ranks, int port, const Fd& arrived) {
  const rendezvous::Client client(rendezvous::HttpFront::kAddress, port);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const std::string wait = sformat("GET /job/invitation HTTP/1.0\r\n{}: 1\r\n\r\n",
                                   static_cast<const char*>(rendezvous::kWaitHeader));
  std::deque<Fd> waiting;
  for (int rank = 1; rank < ranks; ++rank) {
    HVDRUN_CHECK(client.get(contract::kArrivalsScope, sformat("job:{}:token", rank), {}, {}));
    const int fd = waiting.emplace_back(::socket(AF_INET, SOCK_STREAM, 0)).get();
    HVDRUN_CHECK(::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    HVDRUN_CHECK(write_all(fd, wait));
  }
  HVDRUN_CHECK(write_all(arrived.get(), "."));
  for (const Fd& fd : waiting) {
    std::string reply;
    for (char bytes[512]; !reply.ends_with("welcome");) {
      const ssize_t got = ::read(fd.get(), bytes, sizeof bytes);
      HVDRUN_CHECK(got > 0);
      reply.append(bytes, got);
    }
  }
  return 0;
}

/// All ranks check in over HTTP and wait; rank 0, the last to come, invites them.
double time_rendezvous(int ranks) {
  EventLoop loop;
  rendezvous::Store store;
  launcher::ArrivalRoutes arrival_routes(store);
  std::optional<rendezvous::HttpFront> front;
  front.emplace(loop, [&](rendezvous::Request request) {
    const auto answers = request.scope == contract::kArrivalsScope
                             ? arrival_routes.handle(0, request, {})
                             : store.handle(0, std::move(request));
    for (const auto& answer : answers) front->reply(answer.reply);
  });
  Pipe progress = make_pipe();
  if (::fork() == 0) ::_exit(follow(ranks, front->port(), progress.write));
  progress.write.reset();
  std::jthread server([&] { loop.run(); });
  const double seconds = seconds_for(1, [&] {
    char byte = 0;
    HVDRUN_CHECK(::read(progress.read.get(), &byte, 1) == 1);
    make_store_bootstrap(rendezvous::HttpFront::kAddress, front->port(),
                         {.scope = "job", .rank = 0, .size = ranks})
        ->meet("welcome", {});
    int status = 1;
    HVDRUN_CHECK(::wait(&status) > 0 && status == 0);
  });
  loop.post([&] { loop.stop(); });
  return seconds;
}

/// What the ring of recent operations costs for each.
double time_flight_record() {
  const int64_t shape[] = {256, 256};
  const hvdrun_tensor tensor{.shape = shape, .ndim = 2, .dtype = HVDRUN_FLOAT32};
  hvdrun_op op = hvdrun_op_defaults(HVDRUN_ALLREDUCE);
  op.name = "encoder.layers.0.weight";
  op.tensors = &tensor;
  op.tensor_count = 1;
  runtime::Request request(op);
  FlightRecord record;
  const double seconds = seconds_for(1'000'000, [&] {
    ++request.number;
    record.submitted(request);
    record.completed(request, HVDRUN_OK);
  });
  HVDRUN_CHECK(record.last_completed()->number == request.number);
  return seconds;
}

}  // namespace
}  // namespace hvdrun

int main(int argc, char** argv) {
  using namespace hvdrun;
  HVDRUN_CHECK(argc == 2);
  const int ranks = std::stoi(argv[1]);
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  const double rendezvous = time_rendezvous(ranks);
  return write_all(STDOUT_FILENO, sformat(R"({{"rendezvous": {}, "record": {}}})", rendezvous,
                                          time_flight_record()))
             ? 0
             : 1;
}

#include "python/xla/tf_kernels.h"

#include <map>
#include <typeinfo>

#include "python/xla/tf_request.h"

namespace hvdrun::xla::tf {
namespace {

enum StartInput { kToken, kZero, kOne, kStartArguments };
enum StartOutput { kNextToken, kTicket, kIsCompiled };

/// The requests between their start and their done. Thread-safe.
class Tickets {
 public:
  static Tickets& instance() {
    static auto& tickets = *new Tickets;  // TensorFlow's threads may outlive static objects.
    return tickets;
  }

  /// A step that fails before the done drops the tensor, and so the request.
  Tensor issue(std::shared_ptr<Request> request) {
    auto* number = new Number;
    {
      const std::lock_guard lock(mutex_);
      number->value = ++last_number_;
      requests_[number->value] = std::move(request);
    }
    const auto drop = [](void* data, size_t, void*) {
      const std::unique_ptr<Number> dropped(static_cast<Number*>(data));
      instance().take(dropped->value);
    };
    return Tensor(
        api().NewTensor(DataType::kInt64, nullptr, 0, number, sizeof(int64_t), drop, nullptr));
  }

  std::shared_ptr<Request> take(int64_t number) {
    const std::lock_guard lock(mutex_);
    auto node = requests_.extract(number);
    return node ? std::move(node.mapped()) : nullptr;
  }

 private:
  /// TensorFlow would copy and free less aligned memory at once.
  struct alignas(64) Number {
    int64_t value;
  };

  std::mutex mutex_;
  int64_t last_number_ = 0;
  std::map<int64_t, std::shared_ptr<Request>> requests_;
};

/// Whether `body` returned. If it threw, the op has failed.
bool guarded(TF_OpKernelContext* context, const auto& body) {
  try {
    body();
    return true;
  } catch (const std::exception& error) {
    api().OpKernelContext_Failure(context, Status(error).get());
    return false;
  }
}

void forward(TF_OpKernelContext* context, int from, int to) {
  set_output(context, to, input(context, from));
}

struct {
  hvdrun_device vendor = HVDRUN_CPU;
  StreamFinder* find_stream = nullptr;
} gpus;

enum class Memory { kHost, kGpu };

std::shared_ptr<Request> make_request(void* state, TF_OpKernelContext* context, int first,
                                      Memory memory) {
  const auto& spec = *static_cast<CallSpec*>(state);
  if (memory == Memory::kHost) return std::make_shared<Request>(spec, context, first, Place{});
  const Place place = Place::of_stream(gpus.vendor, gpus.find_stream(context), spec);
  return std::make_shared<Request>(spec, context, first, place);
}

void run_kernel(void* spec, TF_OpKernelContext* context, Memory memory) {
  guarded(context, [&] {
    const auto request = make_request(spec, context, 0, memory);
    request->run();
    request->deliver(context);
  });
}

void start_kernel(void* spec, TF_OpKernelContext* context, Memory memory) {
  guarded(context, [&] {
    auto request = make_request(spec, context, kStartArguments, memory);
    request->start();
    forward(context, kToken, kNextToken);
    set_output(context, kTicket, Tickets::instance().issue(std::move(request)));
    forward(context, kZero, kIsCompiled);
  });
}

void finish(TF_OpKernelContext* context, TF_AsyncOpKernelDoneCallback* callback, Memory memory) {
  // The callback points to a std::function on our caller's stack, so the C API's own way to call
  // it works only until we return. require_known_callback_type() has checked the type.
  const auto done = *reinterpret_cast<const std::function<void()>*>(callback);
  std::shared_ptr<Request> request;
  const bool is_started = guarded(context, [&] {
    const Tensor ticket = input(context, 0);
    request = Tickets::instance().take(*static_cast<int64_t*>(api().TensorData(ticket.get())));
    if (!request) throw Failure(Code::kInternal, "hvdrun: a collective's done has no start");
    if (request->is_on_gpu() != (memory == Memory::kGpu)) {
      throw Failure(Code::kInternal, "hvdrun: a collective's start and done are on two devices");
    }
  });
  if (!is_started) return done();
  request->then([request, context, done] {
    guarded(context, [&] { request->deliver(context); });
    done();
  });
}

}  // namespace

void set_gpus(hvdrun_device vendor, StreamFinder* find_stream) { gpus = {vendor, find_stream}; }

void* create_spec(TF_OpKernelConstruction* construction) {
  try {
    const Status status;
    int32_t list_size = 0;
    int32_t length = 0;
    api().OpKernelConstruction_GetAttrSize(construction, "spec", &list_size, &length, status.get());
    status.check();
    std::string text(length, '\0');
    api().OpKernelConstruction_GetAttrString(construction, "spec", text.data(), text.size(),
                                             status.get());
    status.check();
    return new CallSpec(CallSpec::parse(text));
  } catch (const std::exception& error) {
    api().OpKernelConstruction_Failure(construction, Status(error).get());
    return nullptr;
  }
}

void destroy_spec(void* spec) { delete static_cast<CallSpec*>(spec); }

void compute_collective(void* spec, TF_OpKernelContext* context) {
  run_kernel(spec, context, Memory::kHost);
}

void compute_collective_on_gpu(void* spec, TF_OpKernelContext* context) {
  run_kernel(spec, context, Memory::kGpu);
}

void compute_start(void* spec, TF_OpKernelContext* context) {
  start_kernel(spec, context, Memory::kHost);
}

void compute_start_on_gpu(void* spec, TF_OpKernelContext* context) {
  start_kernel(spec, context, Memory::kGpu);
}

void require_known_callback_type() {
  // The names of TensorFlow's own asynchronous kernels end in the type of their callback, and each
  // standard library spells its std::function differently. Any one of them will do.
  for (const char* kernel : {"6RecvOp", "13QueueOpKernel", "17PartitionedCallOp"}) {
    const std::string name = std::string("_ZN10tensorflow") + kernel +
                             "12ComputeAsyncEPNS_15OpKernelContextE" +
                             typeid(std::function<void()>).name();
    if (find_symbol(name.c_str()) != nullptr) return;
  }
  throw Failure(Code::kUnimplemented,
                "hvdrun: this TensorFlow's asynchronous kernels do not take the std::function of "
                "the C++ standard library that hvdrun was built with\n"
                "  Install TensorFlow from PyPI, or build both with the same standard library.");
}

void compute_done(void*, TF_OpKernelContext* context, TF_AsyncOpKernelDoneCallback* callback) {
  finish(context, callback, Memory::kHost);
}

void compute_done_on_gpu(void*, TF_OpKernelContext* context,
                         TF_AsyncOpKernelDoneCallback* callback) {
  finish(context, callback, Memory::kGpu);
}

void compile_start(void* state, TF_OpKernelContext* context) {
  guarded(context, [&] {
    if (const auto& spec = *static_cast<CallSpec*>(state); !spec.compilable) {
      throw spec.failure(Code::kUnimplemented,
                         "this collective was traced without a form that XLA can compile\n"
                         "  Call it within a tf.function, on TensorFlow 2.19 or later.");
    }
    forward(context, kToken, kNextToken);
    forward(context, kToken, kTicket);
    forward(context, kOne, kIsCompiled);
  });
}

void compile_done(void*, TF_OpKernelContext* context) {
  guarded(context, [&] {
    for (int i = 1; i < api().NumInputs(context); ++i) forward(context, i, i - 1);
  });
}

}  // namespace hvdrun::xla::tf

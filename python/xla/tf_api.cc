#include "python/xla/tf_api.h"

#include <dlfcn.h>

namespace hvdrun::xla::tf {

void* find_symbol(const char* name) {
  // Python loads TensorFlow with local symbols. Making them global would mix its LLVM and
  // protobuf with those of other frameworks.
  for (const char* file : {"libtensorflow_cc.so.2", "libtensorflow_framework.so.2"}) {
    void* library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    if (void* address = library != nullptr ? dlsym(library, name) : nullptr) return address;
  }
  return nullptr;
}

void* symbol(const char* name) {
  if (void* address = find_symbol(name)) return address;
  throw Failure(Code::kUnimplemented,
                std::string("hvdrun: this TensorFlow does not export ") + name);
}

const Api& api() {
#define HVDRUN_TF_FIND(name, ...) reinterpret_cast<decltype(Api::name)>(symbol("TF_" #name)),
  static const Api api{HVDRUN_TF_FUNCTIONS(HVDRUN_TF_FIND)};
#undef HVDRUN_TF_FIND
  return api;
}

Status::Status(const std::exception& error) : Status() {
  const auto* failure = dynamic_cast<const Failure*>(&error);
  api().SetStatus(status_, failure != nullptr ? failure->code() : Code::kInternal, error.what());
}

void Status::check() const {
  const Code code = api().GetCode(status_);
  if (code != Code::kOk) throw Failure(code, api().Message(status_));
}

Tensor input(TF_OpKernelContext* context, int index) {
  const Status status;
  TF_Tensor* tensor = nullptr;
  api().GetInput(context, index, &tensor, status.get());
  status.check();
  return Tensor(tensor);
}

void set_output(TF_OpKernelContext* context, int index, const Tensor& tensor) {
  const Status status;
  api().SetOutput(context, index, tensor.get(), status.get());
  status.check();
}

}  // namespace hvdrun::xla::tf

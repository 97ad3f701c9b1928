#pragma once

#include <memory>

// Gloo's transport/tcp/pair.h includes this header, but Gloo does not install it. These stand-ins
// have the same layout as Gloo's types. They stay empty in the messages that gloo_pair.cc creates.
namespace gloo {

template <typename T>
class NonOwningPtr {
  std::shared_ptr<T> pointer_;
};

template <typename T>
class WeakNonOwningPtr {
  std::weak_ptr<T> pointer_;
};

}  // namespace gloo

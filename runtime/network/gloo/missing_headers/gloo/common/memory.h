#pragma once

// Gloo installs transport/tcp/pair.h without this header, which that one includes. These empty
// stand-ins let it compile. The members that gloo_pair.cc uses come before any that holds such a
// pointer, so their offsets are right.
namespace gloo {

template <typename>
class NonOwningPtr {};

template <typename>
class WeakNonOwningPtr {};

}  // namespace gloo

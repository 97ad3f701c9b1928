#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "base/net.h"

/// The Boost.Beast helpers that http_front.cc and client.cc share. This header is slow to compile,
/// so include it nowhere else.
namespace hvdrun::rendezvous {

namespace http = boost::beast::http;
using boost::system::error_code;

/// Naming a concrete executor type keeps Asio's large type-erased executor out of the agent binary.
using Socket =
    boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

/// Hands a connected socket of either family over to Asio. Throws Error.
inline Socket adopt(EventLoop& loop, Fd connected) {
  Socket socket(loop.asio());
  error_code error;
  if (socket.assign(boost::asio::ip::tcp::v4(), connected.get(), error)) {
    throw_errno("cannot watch a connection", error.value());
  }
  connected.release();
  return socket;
}

/// The capacity is reserved up front, because Beast otherwise reads only 512 bytes at a time. The
/// size is capped, because Beast itself does not limit chunk extensions or trailers.
inline boost::beast::flat_buffer make_read_buffer() {
  boost::beast::flat_buffer buffer(size_t{64} << 10);
  buffer.reserve(buffer.max_size());
  return buffer;
}

}  // namespace hvdrun::rendezvous

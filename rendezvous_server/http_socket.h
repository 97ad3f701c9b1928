#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "base/net.h"

/// What the front and the client share of Beast. Slow to compile: for those two files only.
namespace hvdrun::rendezvous {

namespace http = boost::beast::http;
using boost::system::error_code;

/// Naming the executor's type leaves Asio's type-erased one, which is large, out of the agent.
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

/// Beast reads only 512 bytes at a time into a buffer that has no more capacity than that. It sets
/// no limit on a chunk's extensions or on a trailer, so the buffer's limit has to bound them.
inline boost::beast::flat_buffer make_read_buffer() {
  boost::beast::flat_buffer buffer(size_t{64} << 10);
  buffer.reserve(buffer.max_size());
  return buffer;
}

}  // namespace hvdrun::rendezvous

#include "launcher/protocol/account.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

namespace hvdrun::transport {

const Account& local_account() {
  static const Account account = []() -> Account {
    if (const passwd* entry = ::getpwuid(::getuid())) return {entry->pw_name, entry->pw_dir};
    const char* name = std::getenv("USER");
    const char* home = std::getenv("HOME");
    return {name ? name : std::to_string(::getuid()), home ? home : "/"};
  }();
  return account;
}

}  // namespace hvdrun::transport

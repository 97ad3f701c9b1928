#include "launcher/sync/returned_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/format.h"

namespace hvdrun::sync {
namespace {

namespace fs = std::filesystem;
using Kind = Entry::Kind;

struct ReturnedFile {
  const Entry* entry = nullptr;
  std::string source;
};

/// Whether `entry` can be at `path` without replacing anything.
bool fits(const Entry& entry, const std::string& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return errno == ENOENT;
  std::error_code ignored;
  if (entry.kind == Kind::kFolder) return fs::is_directory(path, ignored);
  if (entry.kind == Kind::kFile) return digest_of_file(path) == entry.content;
  return S_ISLNK(status.st_mode) && link_target(path) == entry.content;
}

/// Each call below fails rather than replace a file that has appeared in the meantime.
void place(const ReturnedFile& arrival, const fs::path& path) {
  if (sync::exists(path) && fits(*arrival.entry, path)) return;
  fs::create_directories(path.parent_path());
  if (arrival.entry->kind == Kind::kFolder) {
    fs::create_directory(path);
    fs::permissions(path, fs::perms(arrival.entry->mode & 0777) | fs::perms::owner_all);
  } else if (arrival.entry->kind == Kind::kLink) {
    fs::create_symlink(arrival.entry->content, path);
  } else if (::link(arrival.source.c_str(), path.c_str()) != 0) {
    fs::copy_file(arrival.source, path);
  }
}

}  // namespace

void ReturnedFiles::add(const Piece::Part& part) {
  Entry entry = part.entry;
  const auto is_asked = [&](const std::string& path) { return is_within(entry.path, path); };
  if (!is_plain_path(entry.path) || std::ranges::none_of(asked_, is_asked)) throw wire::Malformed();
  const std::string path = joined(folder_, entry.path);
  if (path != open_path_) {
    drop_unfinished();
    make_folders(entry.kind == Kind::kFolder ? entry.path : parent_of(entry.path));
  }
  if (entry.kind == Kind::kFile) {
    if (!file_) {
      file_.reset(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      if (!file_) throw_errno("cannot create " + path);
      open_path_ = path;
      digest_.emplace();
    }
    digest_->add(part.bytes);
    if (!write_all(file_.get(), part.bytes)) throw_errno("cannot write " + path);
    if (!part.is_last) return;
    set_mode_and_time(file_.get(), entry);
    if (::close(file_.release()) != 0) throw_errno("cannot write " + path);
    open_path_.clear();
    entry.content = digest_->value();
  } else if (entry.kind == Kind::kLink) {
    if (::symlink(entry.content.c_str(), path.c_str()) != 0) throw_errno("cannot create " + path);
  } else if (entry.kind != Kind::kFolder) {
    throw wire::Malformed();
  }
  entries_[entry.path] = entry;
}

void ReturnedFiles::drop_unfinished() {
  file_.reset();
  if (!open_path_.empty()) ::unlink(std::exchange(open_path_, "").c_str());
}

/// Refuses a path that leads through a symbolic link, which an earlier part may have created.
void ReturnedFiles::make_folders(std::string_view path) const {
  if (!path.empty()) make_folders(parent_of(path));
  const std::string folder = joined(folder_, path);
  struct stat status{};
  if (::lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) return;
  if (::mkdir(folder.c_str(), 0777) != 0) throw_errno("cannot create " + folder);
}

std::string move_into_place(const std::string& path, const std::vector<ReturnedFiles*>& sources,
                            const std::string& folder) try {
  std::map<std::string, ReturnedFile> arrivals;
  for (const ReturnedFiles* source : sources) {
    for (const auto& [name, entry] : source->entries()) {
      if (!is_within(name, path)) continue;
      const Entry& first =
          *arrivals.try_emplace(name, ReturnedFile{&entry, joined(source->folder(), name)})
               .first->second.entry;
      if (first.kind != entry.kind || first.content != entry.content) {
        return name + " differs between the hosts";
      }
    }
  }
  for (const auto& [name, arrival] : arrivals) {
    if (!fits(*arrival.entry, joined(folder, name))) return sformat("another {} is here", name);
    for (auto above = parent_of(name); !above.empty(); above = parent_of(above)) {
      const auto found = arrivals.find(std::string(above));
      if (found != arrivals.end() && found->second.entry->kind != Kind::kFolder) {
        return found->first + " differs between the hosts";
      }
    }
  }
  for (const auto& [name, arrival] : arrivals) place(arrival, joined(folder, name));
  for (const ReturnedFiles* source : sources) remove_tree(joined(source->folder(), path));
  return "";
} catch (const std::runtime_error& error) {
  return error.what();
}

}  // namespace hvdrun::sync

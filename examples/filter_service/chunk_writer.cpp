#include "chunk_writer.hpp"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>

namespace filter_service {
namespace {

/// The descriptor that a path such as /dev/stdout or /dev/fd/3 stands for.
std::optional<int> descriptor_named(std::filesystem::path path) {
  constexpr int most_links = 40;  // as in Linux
  std::error_code failure;
  for (int links = 0; links != most_links && std::filesystem::is_symlink(path, failure); ++links) {
    if (std::filesystem::equivalent(path.parent_path(), "/proc/self/fd", failure))
      return std::stoi(path.filename());
    path = path.parent_path() / std::filesystem::read_symlink(path, failure);
  }
  return std::nullopt;
}

/// Opening /dev/stdout anew would empty the file behind it, even if the shell was told to append.
std::FILE* open_output(const std::string& path) {
  const std::optional<int> given = descriptor_named(path);
  if (!given) return std::fopen(path.c_str(), "wb");
  const int copy = dup(*given);
  if (copy < 0) return nullptr;
  std::FILE* const stream = fdopen(copy, "wb");
  if (stream == nullptr) close(copy);
  return stream;
}

}  // namespace

chunk_writer::chunk_writer(std::string path) : path_(std::move(path)), file_(open_output(path_)) {
  if (!file_) throw_file_error("open output", path_);
}

void chunk_writer::write(std::uint64_t index, std::span<const float> samples, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!turn_of(index).wait(lock, stop, [&] { return next_index_ == index; })) return;
  if (std::fwrite(samples.data(), sizeof(float), samples.size(), file_.get()) != samples.size()) {
    throw_file_error("write output", path_);
  }
  ++next_index_;
  lock.unlock();
  turn_of(index + 1).notify_all();
}

void chunk_writer::close() {
  const std::scoped_lock lock(mutex_);
  if (std::fclose(file_.release()) != 0) throw_file_error("write output", path_);
}

}  // namespace filter_service

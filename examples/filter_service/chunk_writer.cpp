#include "chunk_writer.hpp"

#include <cstdio>
#include <utility>

namespace filter_service {

chunk_writer::chunk_writer(std::string path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "wb")) {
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

#include "signal_source.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <utility>

#include "file.hpp"
#include "foreign_format.hpp"

namespace filter_service {
namespace {

class input_file {
 public:
  explicit input_file(std::string path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rb")) {
    if (!file_) throw_file_error("open input", path_);

    head_.resize(read_file(head_.data(), head_.size()));
    if (head_.empty()) throw std::runtime_error("input '" + path_ + "' is empty");
    if (const auto format = foreign_format(head_)) {
      throw std::runtime_error("input '" + path_ + "' looks like " + std::string(*format) +
                               "; convert it to raw little-endian float32 with no header");
    }
    require_whole_samples(bytes_read_);

    // Only a regular file's length is known before the work begins.
    struct stat status{};
    if (fstat(fileno(file_.get()), &status) == 0 && S_ISREG(status.st_mode)) {
      require_whole_samples(static_cast<std::uint64_t>(status.st_size));
    }
  }

  std::size_t read(std::span<float> samples) {
    char* const into = reinterpret_cast<char*>(samples.data());
    std::size_t bytes = head_.copy(into, samples.size_bytes());
    head_.erase(0, bytes);
    bytes += read_file(into + bytes, samples.size_bytes() - bytes);
    require_whole_samples(bytes_read_);
    return bytes / sizeof(float);
  }

 private:
  std::size_t read_file(char* into, std::size_t wanted) {
    if (ended_) return 0;
    const std::size_t bytes = std::fread(into, 1, wanted, file_.get());
    bytes_read_ += bytes;
    ended_ = bytes != wanted;
    if (std::ferror(file_.get()) != 0) throw_file_error("read input", path_);
    return bytes;
  }

  void require_whole_samples(std::uint64_t bytes) const {
    if (bytes % sizeof(float) == 0) return;
    throw std::runtime_error("input '" + path_ + "' is truncated: its size, " + std::to_string(bytes) +
                             ", is not a multiple of the 4 bytes of a float32 sample");
  }

  std::string path_;
  file file_;
  std::string head_ = std::string(head_bytes, '\0');  // read ahead and kept, since a pipe cannot go back
  std::uint64_t bytes_read_ = 0;
  bool ended_ = false;
};

// A hash of the position. Unlike the engines of <random> it vectorises, so it does not hold the producers up.
float noise(std::uint32_t position) {
  std::uint32_t mixed = position * 0x9E3779B1U;
  mixed = (mixed ^ (mixed >> 15U)) * 0x85EBCA6BU;
  return static_cast<float>(static_cast<std::int32_t>(mixed)) * 0x1p-31F;
}

}  // namespace

signal_source file_signal(const std::string& path) {
  return
      [input = std::make_shared<input_file>(path)](std::span<float> samples) { return input->read(samples); };
}

signal_source generated_signal(std::uint64_t length) {
  return [length, position = std::uint64_t{0}](std::span<float> samples) mutable {
    const std::size_t count = std::min<std::uint64_t>(samples.size(), length - position);
    for (std::size_t i = 0; i != count; ++i) samples[i] = noise(static_cast<std::uint32_t>(position + i));
    position += count;
    return count;
  };
}

}  // namespace filter_service

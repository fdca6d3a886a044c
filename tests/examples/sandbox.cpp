#include "sandbox.hpp"

#include <sys/wait.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace example_tests {
namespace {

std::string shell_word(const std::filesystem::path& path) {
  std::string word = "'";
  for (const char each : path.native()) word += each == '\'' ? R"('\'')" : std::string(1, each);
  return word + "'";
}

}  // namespace

sandbox::sandbox() {
  std::string name = std::filesystem::temp_directory_path() / "tasuki-example.XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
  folder_ = name;
}

sandbox::~sandbox() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

outcome sandbox::run(const std::string& command) const {
  const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::string script = "cd " + shell_word(folder_) + " && PATH=" + shell_word(programs) + ":$PATH && (" +
                             command + ") </dev/null >.out 2>.err";
  // NOLINTNEXTLINE(concurrency-mt-unsafe,bugprone-command-processor): one thread, and a shell is wanted
  const int status = std::system(script.c_str());
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1, .out = read(".out"), .err = read(".err")};
}

void sandbox::write(const std::string& name, const std::string& bytes) const {
  std::ofstream file(folder_ / name, std::ios::binary);
  if (!(file << bytes << std::flush)) throw std::runtime_error("cannot write " + name);
}

void sandbox::write_samples(const std::string& name, const std::vector<float>& samples) const {
  write(name, {reinterpret_cast<const char*>(samples.data()), samples.size() * sizeof(float)});
}

std::string sandbox::read(const std::string& name) const {
  const std::ifstream file(folder_ / name, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + name);
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

std::vector<float> sandbox::read_samples(const std::string& name) const {
  const std::string bytes = read(name);
  if (bytes.empty() || bytes.size() % sizeof(float) != 0) {
    throw std::runtime_error(name + " holds " + std::to_string(bytes.size()) + " bytes");
  }
  std::vector<float> samples(bytes.size() / sizeof(float));
  std::memcpy(samples.data(), bytes.data(), bytes.size());
  return samples;
}

}  // namespace example_tests

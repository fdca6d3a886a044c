#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace example_tests {

struct outcome {
  int status;  ///< As the shell reports it.
  std::string out;
  std::string err;
};

/// A temporary folder in which to run the examples as a user would. File names are relative to it.
class sandbox {
 public:
  sandbox();
  ~sandbox();

  sandbox(const sandbox&) = delete;
  sandbox& operator=(const sandbox&) = delete;

  /// Runs a shell command in the folder. The programs beside this test program come first on its PATH.
  [[nodiscard]] outcome run(const std::string& command) const;

  void write(const std::string& name, const std::string& bytes) const;
  void write_samples(const std::string& name, const std::vector<float>& samples) const;
  [[nodiscard]] std::string read(const std::string& name) const;
  [[nodiscard]] std::vector<float> read_samples(const std::string& name) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace example_tests

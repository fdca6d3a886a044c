// tasuki-race as its users run it, on the stand-in for the driver.

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

namespace tasuki::race::testing::launcher_test {
namespace {

namespace fs = std::filesystem;

struct race_launcher : ::testing::Test {
  race_launcher() { fs::create_directories(folder / "tmp"); }
  ~race_launcher() override {
    EXPECT_TRUE(fs::is_empty(folder / "tmp"));
    fs::remove_all(folder);
  }

  /// Gives the wait status. In the words, $cases is the program of host_cases.cpp.
  int wait_status(const std::string& words, const std::string& variables = "") {
    const std::string line = "cd '" + folder.string() +
                             "' && export cases='" TASUKI_HOST_CASES "' fake='" TASUKI_FAKE_DRIVER
                             "' && TMPDIR=$PWD/tmp LD_LIBRARY_PATH=$fake " +
                             variables + " exec '" TASUKI_RACE "' " + words + " 2>errors";
    const int status = std::system(line.c_str());  // NOLINT(concurrency-mt-unsafe,bugprone-command-processor)
    errors = contents("errors");
    return status;
  }

  int check(const std::string& words, const std::string& variables = "") {
    return WEXITSTATUS(wait_status("--sanitizer \"$fake\" " + words, variables));
  }

  [[nodiscard]] std::string contents(const char* name) const {
    return (std::ostringstream() << std::ifstream(folder / name).rdbuf()).str();
  }
  void write(const char* name, const std::string& text) const { std::ofstream(folder / name) << text; }
  [[nodiscard]] ::testing::AssertionResult says(const std::string& part) const {
    return ::testing::AssertionResult(errors.find(part) != std::string::npos) << errors;
  }

  const fs::path folder = fs::temp_directory_path() / ("tasuki-race-test-" + std::to_string(getpid()));
  const std::string racy = " -- \"$cases\" staging_refilled racy";
  std::string errors;
};

TEST_F(race_launcher, a_finding_is_given_once_with_its_lines_its_missing_wait_and_its_example) {
  EXPECT_EQ(check("-- sh -c 'for i in 1 2; do \"$cases\" staging_refilled racy; done; exit 3'"), 66);
  for (const char* part :
       {"1 finding in 0 kernels and 20 copies", "cuMemcpyHtoDAsync reads on stream 0x", "the host writes",
        "host_cases.cpp:", "pinned memory", "cudaStreamSynchronize", "04_staging_refill"})
    EXPECT_TRUE(says(part));
}

TEST_F(race_launcher, the_json_report_has_the_same) {
  EXPECT_EQ(check("--json --output report.json" + racy), 66);
  const auto report = nlohmann::json::parse(contents("report.json"));
  EXPECT_EQ(errors, "");
  EXPECT_EQ(report["summary"]["copies"], 10);
  ASSERT_EQ(report["findings"].size(), 1U);
  const auto& only = report["findings"][0];
  EXPECT_EQ(only["kind"], "host");
  EXPECT_EQ(only["allocation"]["bytes"], 1 << 20);
  EXPECT_GT(only["sides"][0]["stack"][0]["line"], 0);
  EXPECT_EQ(only["sides"][1]["writes"], true);
}

TEST_F(race_launcher, without_a_finding_it_ends_as_the_program_did) {
  const std::string sound = "-- sh -c '\"$cases\" staging_refilled mended; ";
  EXPECT_EQ(check(sound + "echo \"$0\"; exit 5' --help >out"), 5);
  EXPECT_EQ(contents("out"), "--help\n");
  EXPECT_EQ(WTERMSIG(wait_status("--sanitizer \"$fake\" " + sound + "ulimit -c 0; kill -SEGV $$'")), SIGSEGV);
  EXPECT_EQ(check(sound + "trap \"exit 9\" TERM; (kill -TERM $PPID); while :; do sleep 0.01; done'"), 9);
}

TEST_F(race_launcher, a_child_that_outlives_the_program_is_checked) {
  EXPECT_EQ(check("-- sh -c '(while kill -0 $$; do :; done; \"$cases\" staging_refilled racy) & exit 3'"), 66);
  EXPECT_TRUE(says("the program exited with 3"));
}

TEST_F(race_launcher, the_report_overwrites_neither_a_log_nor_the_program) {
  write("log", "earlier\n");
  EXPECT_EQ(check("--output -" + racy + " >>log"), 66);
  EXPECT_TRUE(contents("log").starts_with("earlier\n\ntasuki-race: finding 1"));
  write("script", "true\n");
  EXPECT_EQ(check("--output script -- sh script"), 67);
  EXPECT_EQ(contents("script"), "true\n");
  EXPECT_EQ(check("--json --output /dev/full" + racy), 66);
}

TEST_F(race_launcher, it_says_why_it_checked_nothing) {
  const auto refuses = [&](int status, const char* why) {
    EXPECT_EQ(status, 67);
    EXPECT_TRUE(says(why));
  };
  refuses(check(racy, "FAKE_NO_DEVICE=1"), "there is no GPU");
  refuses(check("--json" + racy, "FAKE_NO_DEVICE=1"), R"("error": "there is no GPU)");
  refuses(check(racy, "FAKE_OTHER_SUBSCRIBER=1"), "another subscriber");
  refuses(WEXITSTATUS(wait_status("--sanitizer tmp" + racy)), "there is no Sanitizer library");
  refuses(check("-- true"), "no kernel and no copy");
  refuses(check("-- ./missing"), "cannot run \"./missing\"");
  refuses(check("--json -- ./missing"), R"("error": "cannot run)");
  refuses(check(racy, "TMPDIR=missing"), "TMPDIR");
  refuses(check("\"$cases\""), "after two dashes");
  refuses(check("--jsno" + racy), "--jsno");
  refuses(check("--output missing/report" + racy), "cannot write");
}

TEST_F(race_launcher, suppressions_match_by_kind_and_by_any_name) {
  write("known", "\xef\xbb\xbf# known\r\n\r\nstreams: staging_refilled\r\n host : host_*.cpp \r\n");
  EXPECT_EQ(check("--suppressions known" + racy), 0);
  EXPECT_TRUE(says("0 findings suppressed by streams:staging_refilled"));
  EXPECT_TRUE(says("1 finding suppressed by host:host_*.cpp"));
  write("known", "any:something else\nany:_start\nany:libc\nany:host_cases.cpp:4\n");
  EXPECT_EQ(check("--suppressions known" + racy), 66);
}

TEST_F(race_launcher, a_bad_file_of_suppressions_is_refused_with_its_cause) {
  const std::vector<std::pair<std::string, const char*>> files{{"# fine\nrace:x\n", "line 2"},
                                                               {"host:\n", "line 1"},
                                                               {"anyx\n", "line 1"},
                                                               {std::string("\xff\xfeh\0o\0", 6), "UTF-16"},
                                                               {std::string((1 << 20) + 1, '#'), "1 MiB"}};
  for (const auto& [text, cause] : files) {
    write("known", text);
    EXPECT_EQ(check("--suppressions known" + racy), 67);
    EXPECT_TRUE(says(cause));
  }
  for (const std::string name : {"missing", "tmp"}) {
    EXPECT_EQ(check("--suppressions " + (name + racy)), 67);
    EXPECT_TRUE(says("cannot read"));
  }
}

}  // namespace
}  // namespace tasuki::race::testing::launcher_test

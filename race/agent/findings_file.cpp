#include "agent/findings_file.hpp"

#include <fcntl.h>
#include <ucontext.h>
#include <unistd.h>

#include <boost/core/demangle.hpp>
#include <functional>
#include <nlohmann/json.hpp>

#include "agent/stacks.hpp"
#include "channel.hpp"

namespace tasuki::race {
namespace {

using json = nlohmann::ordered_json;

std::string readable(const std::string& name) {
  // Separate compilation puts a prefix before the names of a file's own kernels.
  const std::size_t mangled = name.starts_with("__nv_static") ? name.find("_Z") : name.rfind("_Z", 0);
  return mangled != std::string::npos ? boost::core::demangle(name.c_str() + mangled) : name;
}

json to_json(const std::vector<std::uintptr_t>& stack) {
  json frames = json::array();
  for (const std::uintptr_t each : stack) {
    const code_place place = place_of(each);
    frames.push_back({{"module", place.module}, {"offset", place.offset}});
  }
  return frames;
}

json to_json(const finding::side& side) {
  const origin& by = *side.by;
  return {{"kind", channel::work_names.at(static_cast<std::size_t>(by.kind))},
          {"name", readable(by.name)},
          {"writes", side.writes},
          {"thread", by.thread},
          {"stream", by.stream},
          {"default_stream", by.on_default_stream},
          {"stack", to_json(by.stack)}};
}

json to_json(const allocation& memory) {
  return {{"kind", channel::memory_names.at(static_cast<std::size_t>(memory.kind))},
          {"address", memory.bytes.begin},
          {"bytes", memory.bytes.size()},
          {"name", memory.made_by ? readable(memory.made_by->name) : ""},
          {"stack", memory.made_by ? to_json(memory.made_by->stack) : json::array()}};
}

bool append(const std::string& path, const finding& made) {
  json sides = json::array({to_json(made.first)});
  if (made.second) sides.push_back(to_json(*made.second));
  json all{{"kind", channel::finding_names.at(static_cast<std::size_t>(made.kind))},
           {"process", getpid()},
           {"sides", std::move(sides)},
           {"allocation", to_json(made.memory)},
           {"offset", made.extent.begin - made.memory.bytes.begin},
           {"span", made.extent.size()},
           {"bytes", made.bytes}};
  if (!made.second) all.update({{"job", made.job}, {"buffer", made.buffer}});
  const std::string line = all.dump(-1, ' ', false, json::error_handler_t::replace) + '\n';

  int cancellation = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  const bool whole = file >= 0 && write(file, line.data(), line.size()) == std::ssize(line);
  if (file >= 0) close(file);
  pthread_setcancelstate(cancellation, nullptr);
  return whole;
}

}  // namespace

bool append_finding(const std::string& path, const finding& made) {
  // This may be a signal handler on the program's alternate stack, which is small.
  static constinit thread_local const std::function<void()>* task = nullptr;
  bool whole = false;
  const std::function<void()> work = [&] { whole = append(path, made); };
  std::vector<char> stack(std::size_t{1} << 20);
  std::vector<ucontext_t> contexts(2);
  ucontext_t& caller = contexts.front();
  ucontext_t& roomy = contexts.back();
  getcontext(&roomy);
  roomy.uc_stack = {stack.data(), 0, stack.size()};
  roomy.uc_link = &caller;
  makecontext(&roomy, [] { (*task)(); }, 0);
  task = &work;
  swapcontext(&caller, &roomy);
  task = nullptr;
  return whole;
}

}  // namespace tasuki::race

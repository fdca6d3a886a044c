#include "agent/modules.hpp"

#include <map>
#include <mutex>
#include <set>

#include "agent/monitor.hpp"
#include "agent/streams.hpp"

extern "C" const unsigned char tasuki_race_patch[];  // NOLINT(modernize-avoid-c-arrays): from images.S

namespace tasuki::race {
namespace {

struct module_facts {
  std::shared_ptr<const module_code> code;
  std::vector<byte_range> variables{};
};

struct all_modules {
  std::mutex patching;  // the Sanitizer API asks for it
  std::set<CUcontext> have_patches;

  std::mutex guard;
  std::map<CUmodule, module_facts> patched;
  std::vector<CUmodule> fresh;  // whose variables have yet to be looked up
  std::atomic<bool> has_fresh{false};
};

all_modules& modules() {
  static auto* const all = new all_modules;
  return *all;
}

}  // namespace

bool patch(CUcontext context, CUmodule module) {
  all_modules& all = modules();
  const std::lock_guard lock(all.patching);
  if (!all.have_patches.contains(context) &&
      sanitizerAddPatches(tasuki_race_patch, context) != SANITIZER_SUCCESS)
    return false;
  all.have_patches.insert(context);
  if (sanitizerPatchInstructions(SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, module, "on_access") !=
      SANITIZER_SUCCESS)
    return false;
  sanitizerPatchInstructions(SANITIZER_INSTRUCTION_MEMCPY_ASYNC, module, "on_async_copy");
#if CUDA_VERSION >= 13000
  sanitizerPatchInstructions(SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED, module, "on_bulk_read");
  sanitizerPatchInstructions(SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL, module, "on_bulk_write");
#endif
  return sanitizerPatchModule(module) == SANITIZER_SUCCESS;
}

void module_loaded(const Sanitizer_ResourceModuleData& loaded) {
  if (loaded.pCubin == nullptr || !patch(loaded.context, loaded.module)) return;
  const auto code = std::make_shared<const module_code>(
      scan_cubin(std::as_bytes(std::span(loaded.pCubin, loaded.cubinSize))));
  all_modules& all = modules();
  const std::lock_guard lock(all.guard);
  all.patched[loaded.module] = {code};
  if (code->variables.empty()) return;
  all.fresh.push_back(loaded.module);
  all.has_fresh = true;
}

void module_ends(CUmodule module) {
  all_modules& all = modules();
  const std::lock_guard lock(all.guard);
  std::erase(all.fresh, module);
  const auto gone = all.patched.extract(module);
  if (!gone) return;
  for (const byte_range each : gone.mapped().variables) monitor::turn()->checker.forget(each);
}

void forget_patches(CUcontext context) {
  const std::lock_guard lock(modules().patching);
  modules().have_patches.erase(context);
}

void add_new_variables() {
  all_modules& all = modules();
  while (all.has_fresh.load()) {
    std::unique_lock lock(all.guard);
    all.has_fresh = all.fresh.size() > 1;
    if (all.fresh.empty()) return;
    CUmodule module = all.fresh.back();
    all.fresh.pop_back();
    const std::shared_ptr<const module_code> code = all.patched.at(module).code;
    lock.unlock();

    const own_calls ours;
    std::vector<byte_range> added;
    for (const std::string& name : code->variables) {
      CUdeviceptr address = 0;
      std::size_t bytes = 0;
      if (cuModuleGetGlobal(&address, &bytes, module, name.c_str()) != CUDA_SUCCESS) continue;
      const monitor::turn now;
      if (now->checker.memory().find(address) != nullptr) continue;  // it is managed
      now->checker.allocate({added.emplace_back(address, address + bytes), memory_kind::variable,
                             std::make_shared<const origin>(origin{.name = name})});
    }
    lock.lock();
    if (const auto found = all.patched.find(module); found != all.patched.end())
      found->second.variables = added;
  }
}

std::shared_ptr<const kernel_code> code_of(CUmodule module, const char* kernel) {
  static const auto* const plain = new kernel_code;
  all_modules& all = modules();
  const std::lock_guard lock(all.guard);
  const auto in = all.patched.find(module);
  if (in == all.patched.end()) return nullptr;
  const auto found = in->second.code->kernels.find(kernel);
  return {in->second.code, found != in->second.code->kernels.end() ? &found->second : plain};
}

}  // namespace tasuki::race

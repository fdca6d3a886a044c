#pragma once

#include <sanitizer.h>

#include <memory>

#include "race/kernel_code.hpp"

namespace tasuki::race {

/// Makes its kernels note their accesses.
bool patch(CUcontext context, CUmodule module);

void module_loaded(const Sanitizer_ResourceModuleData& loaded);
void module_ends(CUmodule module);
void forget_patches(CUcontext context);

/// Tells the analysis of the variables of newly loaded modules. Not within another callback.
void add_new_variables();

/// Null if its module could not be patched.
std::shared_ptr<const kernel_code> code_of(CUmodule module, const char* kernel);

}  // namespace tasuki::race

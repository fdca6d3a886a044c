#pragma once

// The structures that hold the arguments of the driver's calls. Their header needs the other before it.

// clang-format off
#include <sanitizer.h>
#include <generated_cuda_meta.h>
// clang-format on

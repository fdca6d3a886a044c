#pragma once

/* The C interface of both plugins. Each call gives 0 for success. */

#include <stddef.h> /* NOLINT(modernize-deprecated-headers): C has no other */

#ifdef __cplusplus
extern "C" {
#endif

int plugin_open(void); /* NOLINT(modernize-redundant-void-arg) */
/* Any number of threads may call this at once. */
int plugin_scale(const float* in, float* out, size_t count, float gain);
int plugin_close(void); /* NOLINT(modernize-redundant-void-arg) */

#ifdef __cplusplus
}
#endif

#pragma once

// The whole public interface. Start reading at runtime.hpp and request.hpp.

#include <tasuki/access.hpp>
#include <tasuki/access_list.hpp>
#include <tasuki/batch.hpp>
#include <tasuki/buffer.hpp>
#include <tasuki/check.hpp>
#include <tasuki/device_lease.hpp>
#include <tasuki/device_span.hpp>
#include <tasuki/error.hpp>
#include <tasuki/for_each.hpp>
#include <tasuki/graph.hpp>
#include <tasuki/group.hpp>
#include <tasuki/host_lease.hpp>
#include <tasuki/job.hpp>
#include <tasuki/launch_kernel.hpp>
#include <tasuki/options.hpp>
#include <tasuki/per_block.hpp>
#include <tasuki/per_stream.hpp>
#include <tasuki/pool.hpp>
#include <tasuki/preload.hpp>
#include <tasuki/request.hpp>
#include <tasuki/result.hpp>
#include <tasuki/runtime.hpp>
#include <tasuki/statistics.hpp>
#include <tasuki/stream.hpp>

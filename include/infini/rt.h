// The device runtime: dtypes, tensor views, devices, memory, streams and events.
#pragma once

#include "infini/error.h"
#include "infini/rt/capabilities.h"
#include "infini/rt/data_type.h"
#include "infini/rt/device.h"
#include "infini/rt/platform_runtime.h"
#include "infini/rt/runtime.h"
#include "infini/rt/tensor_view.h"
#include "infini/rt/threads.h"

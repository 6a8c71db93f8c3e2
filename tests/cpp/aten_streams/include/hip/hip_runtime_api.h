// A stand-in.
#pragma once

using hipStream_t = struct ihipStream_t*;

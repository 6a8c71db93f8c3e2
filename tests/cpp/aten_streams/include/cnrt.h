// A stand-in.
#pragma once

using cnrtQueue_t = struct cnrtQueue*;

// A stand-in.
#pragma once

using musaStream_t = struct MUstream_st*;

// As in CANN, these are in the archive, in another object than the launchers that call them.
#include "ascendc_model.h"

extern "C" std::uint32_t AllocAscendMemDevice(void** memory, std::uint64_t size) {
  return ascendc_model::AllocateStatus(memory, size);
}

extern "C" std::uint32_t FreeAscendMemDevice(void* memory) {
  return ascendc_model::FreeStatus(memory);
}

#pragma once

#define INFINI_EXPORT __attribute__((visibility("default")))

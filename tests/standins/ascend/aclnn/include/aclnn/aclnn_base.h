// What every operator's header includes.
#pragma once

#include "aclnn/acl_meta.h"

#define LANES 8
#include "moves/lanes.h"

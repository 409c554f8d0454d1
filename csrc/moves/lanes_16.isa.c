#define LANES 16
#include "moves/lanes.h"

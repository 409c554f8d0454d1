#define LANES 16
#include "moves/lanes_build.h"
#include "moves/lanes_singly.h"
#include "moves/lanes_sweep.h"

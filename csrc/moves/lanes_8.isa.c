#define LANES 8
#include "moves/lanes_build.h"
#include "moves/lanes_singly.h"
#include "moves/lanes_sweep.h"
